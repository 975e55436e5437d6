package match

// Steps is the work that the pool's searches have done so far.
func (p *Pool) Steps() int { return p.search.steps }

package flexmatch

import (
	"fmt"
	"strings"
)

// expression is a call such as avg(flatten(teams[*].players)), or a path such as rules[Fair].maxDistance.
// Property expressions, compound statements and expansion targets all have this form.
type expression struct {
	function  string
	arguments []*expression
	path      []segment
}

// segment is a part of a path: a name, and perhaps an index in brackets.
type segment struct{ name, index string }

func parseExpression(text string) (*expression, error) {
	p := parser{rest: text}
	e := p.expression(0)
	if strings.TrimSpace(p.rest) != "" {
		p.expected("the end")
	}
	return e, p.err
}

type parser struct {
	rest string
	err  error
}

func (p *parser) expected(what string) {
	if p.err == nil && p.rest == "" {
		p.err = fmt.Errorf("expected %s at the end", what)
	} else if p.err == nil {
		p.err = fmt.Errorf("expected %s at %.20q", what, p.rest)
	}
	p.rest = ""
}

func (p *parser) accept(mark string) (found bool) {
	p.rest, found = strings.CutPrefix(strings.TrimSpace(p.rest), mark)
	return found
}

// upTo reads the text before the next of some marks.
func (p *parser) upTo(marks string) string {
	end := strings.IndexAny(p.rest, marks)
	if end < 0 {
		end = len(p.rest)
	}
	word := strings.TrimSpace(p.rest[:end])
	if p.rest = p.rest[end:]; word == "" {
		p.expected("a name")
	}
	return word
}

func (p *parser) expression(depth int) *expression {
	const punctuation = "()[],."
	if depth > 2*maxDepth {
		p.expected("less nesting")
	}
	e, name := &expression{}, p.upTo(punctuation)
	if p.accept("(") {
		e.function = name
		for more := true; more; more = p.accept(",") {
			e.arguments = append(e.arguments, p.expression(depth+1))
		}
		if !p.accept(")") {
			p.expected(`")"`)
		}
		return e
	}
	for {
		s := segment{name: name}
		if p.accept("[") {
			if s.index = p.upTo("[]"); !p.accept("]") {
				p.expected(`"]"`)
			}
		}
		if e.path = append(e.path, s); !p.accept(".") {
			return e
		}
		name = p.upTo(punctuation)
	}
}

func (e *expression) String() string {
	var parts []string
	for _, argument := range e.arguments {
		parts = append(parts, argument.String())
	}
	if e.function != "" {
		return e.function + "(" + strings.Join(parts, ", ") + ")"
	}
	for _, s := range e.path {
		if s.index != "" {
			s.name += "[" + s.index + "]"
		}
		parts = append(parts, s.name)
	}
	return strings.Join(parts, ".")
}

// parse reads the expression in a string. After a mistake it gives nil.
func (t *translator) parse(n *node) *expression {
	e, err := parseExpression(t.text(n))
	if err != nil {
		t.fail(n, "cannot read %s: %v", n.key, err)
		return nil
	}
	return e
}

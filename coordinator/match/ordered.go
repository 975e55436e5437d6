package match

import "slices"

// chunkSize keeps an insertion's copying, and a search's cache misses, small.
const chunkSize = 64

// ordered is a set of tickets, sorted by a key and then by whose turn it is. It is a two-level B-tree
// with the sort keys inline, so that finding a place reads no ticket.
type ordered[K int64 | float64] struct {
	chunks [][]item[K]
	// fences[i] is above everything in chunks[i], and not above anything in chunks[i+1].
	fences []rank[K]
	len    int
}

type rank[K int64 | float64] struct {
	key      K
	since    int64
	priority int32
	serial   uint32
}

type item[K int64 | float64] struct {
	rank[K]
	ticket *Ticket
}

func rankOf[K int64 | float64](key K, t *Ticket) rank[K] {
	return rank[K]{key, t.since, t.priority, t.serial}
}

func (a *rank[K]) before(b *rank[K]) bool {
	switch {
	case a.key != b.key:
		return a.key < b.key
	case a.priority != b.priority:
		return a.priority > b.priority
	case a.since != b.since:
		return a.since < b.since
	default:
		return int32(a.serial-b.serial) < 0 // serials wrap
	}
}

// cursor is a place between two items.
type cursor struct{ chunk, index int }

// seek finds the place before the first item that is not before r. The loops are written out because
// they are the matcher's hottest, and a comparison passed as a function is not inlined.
func (o *ordered[K]) seek(r rank[K]) cursor {
	if len(o.chunks) == 0 {
		return cursor{}
	}
	c := 0
	for end := len(o.fences); c < end; {
		if mid := (c + end) / 2; r.before(&o.fences[mid]) {
			end = mid
		} else {
			c = mid + 1
		}
	}
	i, chunk := 0, o.chunks[c]
	for end := len(chunk); i < end; {
		if mid := (i + end) / 2; chunk[mid].before(&r) {
			i = mid + 1
		} else {
			end = mid
		}
	}
	return cursor{c, i}
}

func (o *ordered[K]) insert(key K, t *Ticket) {
	if len(o.chunks) == 0 {
		o.chunks = append(o.chunks, nil)
	}
	r := rankOf(key, t)
	at := o.seek(r)
	chunk := slices.Insert(o.chunks[at.chunk], at.index, item[K]{r, t})
	o.chunks[at.chunk] = chunk
	o.len++
	if len(chunk) < chunkSize {
		return
	}
	cut := chunkSize / 2
	if at.index == chunkSize-1 { // items that come in order leave full chunks behind
		cut = chunkSize - 2
	}
	upper := append(make([]item[K], 0, chunkSize), chunk[cut:]...)
	clear(chunk[cut:])
	o.chunks[at.chunk] = chunk[:cut]
	o.chunks = slices.Insert(o.chunks, at.chunk+1, upper)
	o.fences = slices.Insert(o.fences, at.chunk, upper[0].rank)
}

// delete removes a ticket that is in the set under this key.
func (o *ordered[K]) delete(key K, t *Ticket) {
	at := cursor{}
	if o.chunks[0][0].ticket != t {
		at = o.seek(rankOf(key, t))
	}
	c := at.chunk
	o.chunks[c] = slices.Delete(o.chunks[c], at.index, at.index+1)
	o.len--
	if len(o.chunks) == 1 || len(o.chunks[c]) > chunkSize/8 {
		return
	}
	c = min(c, len(o.chunks)-2)
	if low, high := o.chunks[c], o.chunks[c+1]; len(low)+len(high) < chunkSize {
		o.chunks[c] = append(low, high...)
		o.chunks = slices.Delete(o.chunks, c+1, c+2)
		o.fences = slices.Delete(o.fences, c, c+1)
	}
}

// first is the lowest item, or nil. Only a sole chunk is ever empty.
func (o *ordered[K]) first() *item[K] {
	if o.len == 0 {
		return nil
	}
	return &o.chunks[0][0]
}

// step moves the cursor over the next item, up or down, and returns it. At the end it returns nil.
func (o *ordered[K]) step(at *cursor, up bool) *item[K] {
	switch {
	case o.len == 0:
		return nil
	case up:
		if at.index == len(o.chunks[at.chunk]) {
			if at.chunk == len(o.chunks)-1 {
				return nil
			}
			*at = cursor{at.chunk + 1, 0}
		}
		at.index++
		return &o.chunks[at.chunk][at.index-1]
	case at.index == 0:
		if at.chunk == 0 {
			return nil
		}
		*at = cursor{at.chunk - 1, len(o.chunks[at.chunk-1])}
	}
	at.index--
	return &o.chunks[at.chunk][at.index]
}

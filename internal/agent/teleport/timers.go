package teleport

import (
	"container/heap"
	"time"
)

// timers is a heap of travellers, the earliest due first.
type timers []*traveller

func (h timers) Len() int           { return len(h) }
func (h timers) Less(i, j int) bool { return h[i].due.Before(h[j].due) }

func (h timers) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].slot, h[j].slot = i+1, j+1
}

func (h *timers) Push(x any) {
	p := x.(*traveller)
	*h = append(*h, p)
	p.slot = len(*h)
}

func (h *timers) Pop() any {
	last := len(*h) - 1
	p := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	p.slot = 0
	return p
}

// set replaces p's timer. A zero time clears it.
func (h *timers) set(p *traveller, due time.Time) {
	p.due = due
	switch {
	case due.IsZero() && p.slot > 0:
		heap.Remove(h, p.slot-1)
	case due.IsZero():
	case p.slot > 0:
		heap.Fix(h, p.slot-1)
	default:
		heap.Push(h, p)
	}
}

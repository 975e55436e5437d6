package game

import (
	"context"
	"fmt"
	"sync"
)

const (
	// A pump has this many items with its agent at most, in at least leastCalls calls.
	pumpItems  = 512
	leastCalls = 4
	// matchBatch is the most matches that one call starts or ends.
	matchBatch = 200
)

// pump turns a stream of requests into calls without holding any back: what gathers while its workers are
// busy goes in the next batch. Workers are started on demand and kept.
type pump[Req, Resp any] struct {
	world *World
	// one, if set, is used when the batch size is 1. many gives one outcome a request, in order.
	one  func(context.Context, Req) (Resp, error)
	many func(context.Context, []Req) ([]outcome[Resp], error)
	// done gets each request's last answer.
	done func(Req, Resp, error)

	mu            sync.Mutex
	wake          sync.Cond
	queue         []Req
	workers, idle int
}

type outcome[Resp any] struct {
	resp Resp
	err  error
}

func (p *pump[Req, Resp]) batchSize() int {
	if p.one == nil {
		return matchBatch
	}
	return p.world.Batch
}

func (p *pump[Req, Resp]) push(reqs ...Req) {
	if len(reqs) == 0 {
		return
	}
	p.world.pending.Add(int64(len(reqs)))
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue = append(p.queue, reqs...)
	p.recruit()
}

// recruit finds one worker for the queue. That worker finds the next, if it leaves anything behind.
func (p *pump[Req, Resp]) recruit() {
	switch {
	case p.idle > 0:
		p.idle--
		p.wake.Signal()
	case p.workers < max(leastCalls, pumpItems/p.batchSize()):
		if p.workers++; p.workers == 1 {
			p.wake.L = &p.mu
			context.AfterFunc(p.world.ctx, p.dismiss)
		}
		p.world.Go(p.work)
	}
}

func (p *pump[Req, Resp]) dismiss() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wake.Broadcast()
}

func (p *pump[Req, Resp]) work() {
	for batch := p.take(); batch != nil; batch = p.take() {
		size := len(batch)
		if p.batchSize() == 1 {
			resp, err := Call(p.world.ctx, p.one, batch[0])
			p.finish(batch[0], resp, err)
		} else {
			for attempt := 0; ; attempt++ {
				if batch = p.send(batch); len(batch) == 0 || !pause(p.world.ctx, attempt) {
					break
				}
			}
		}
		p.world.pending.Add(-int64(size))
	}
}

// take waits for a batch. It is nil once the world has stopped.
func (p *pump[Req, Resp]) take() []Req {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.world.ctx.Err() == nil {
		if n := min(len(p.queue), p.batchSize()); n > 0 {
			batch := p.queue[:n:n]
			if p.queue = p.queue[n:]; len(p.queue) > 0 {
				p.recruit()
			}
			return batch
		}
		p.idle++
		p.wake.Wait()
	}
	return nil
}

// send makes one batch call, and returns the requests that should be sent again.
func (p *pump[Req, Resp]) send(batch []Req) (again []Req) {
	outcomes, err := p.many(p.world.ctx, batch)
	if err == nil && len(outcomes) != len(batch) {
		p.world.fail(fmt.Errorf("a batch of %d got %d results", len(batch), len(outcomes)))
		return nil
	}
	for i, req := range batch {
		result := outcome[Resp]{err: err}
		if err == nil {
			result = outcomes[i]
		}
		if retryable(result.err) {
			again = append(again, req)
		} else {
			p.finish(req, result.resp, result.err)
		}
	}
	return again
}

// finish drops the answer to a call that was cut short, which says nothing about Muster.
func (p *pump[Req, Resp]) finish(req Req, resp Resp, err error) {
	if err == nil || p.world.ctx.Err() == nil {
		p.done(req, resp, err)
	}
}

func convert[From, To any](from []From, each func(From) To) []To {
	to := make([]To, len(from))
	for i, item := range from {
		to[i] = each(item)
	}
	return to
}

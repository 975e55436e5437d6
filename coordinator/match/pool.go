package match

import (
	"time"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// Limits on one call of Next or Expired.
const (
	stepsPerCall  = 100_000 // no new search starts after this many steps
	alarmsPerCall = 4096
)

// Pool holds the waiting tickets of one mode, over all regions. It is not safe for concurrent use.
//
// Nothing ever scans it. A ticket is searched around when it arrives, and then sleeps until something
// could change for it: a limit widens, a match that it holds out against falls due, a server appears,
// or its time is nearly up. Meanwhile the searches of other tickets can pick it.
type Pool struct {
	mode    *Mode
	hasRoom func(region, build string) bool

	tickets, players int // guests aside
	serial           uint32
	groups           map[groupKey]*group
	sweepAt          int // the number of groups at which the empty ones are dropped

	// Every ticket is in one of these three.
	ready  ordered[int64] // to be searched around, by turn
	asleep ordered[int64] // by alarm
	lapsed ordered[int64] // expired and not yet handed out

	opened []*Opening // to be searched around

	lines       map[place]*line
	moving      []*line // lines that may have room
	roomChanged bool
	parked      int // tickets in at least one line

	now      int64 // the latest time seen
	patience patience
	search   search
}

// standing is a pool's notes on a ticket.
type standing struct {
	serial uint32
	lanes  uint8 // it is in the lanes of this many of its regions
	// deep counts the deep searches that it has had.
	deep   uint8
	queue  *ordered[int64] // the pool's ready, asleep or lapsed; nil outside a pool
	alarm  int64           // its key there
	parked uint64          // a bit for each of its regions where it is in line
	group  *group
	// verdict is why it found no match in the end.
	verdict *musterv1.Waiting
	// holdsOut says that its last search found a legal match that is not due yet.
	holdsOut bool
	// deferredTo is when this pool stops leaving a guest's match to its owner.
	deferredTo int64
}

// Expiry is a ticket whose time ran out, and what held it back.
type Expiry struct {
	Ticket *Ticket
	Why    *musterv1.Waiting
}

// NewPool makes an empty pool. hasRoom says whether a server could be reserved now; its answers must not
// change during a call on the pool.
func NewPool(m *Mode, hasRoom func(region, build string) bool) *Pool {
	p := &Pool{mode: m, hasRoom: hasRoom, groups: map[groupKey]*group{}, lines: map[place]*line{}}
	p.patience = newPatience(m)
	p.search = newSearch(m, &p.patience)
	return p
}

// Size counts what waits.
func (p *Pool) Size() (tickets, players int) { return p.tickets, p.players }

// Add takes an arrival. One that has already waited, as after a takeover, says nothing of the rate of
// arrivals and is not counted towards it.
func (p *Pool) Add(t *Ticket, now time.Time) {
	const fresh = 2 * time.Second
	if !p.insert(t, now) || t.wait(p.now) > fresh {
		return
	}
	for i := range int(t.lanes) {
		t.lane(i).traffic.record(t, p.now, p.patience.horizon)
	}
	if t.lanes > 0 && !t.guest {
		p.patience.observe(&t.lane(0).traffic, p.now)
	}
}

// Restore takes back a ticket of a match that fell through. It keeps its turn and is tried again.
func (p *Pool) Restore(t *Ticket, now time.Time) {
	if p.insert(t, now) && !t.guest {
		p.patience.leave(-1, p.tickets)
	}
}

func (p *Pool) insert(t *Ticket, now time.Time) bool {
	if t.queue != nil {
		return false
	}
	p.setTime(now)
	p.serial++
	t.standing = standing{serial: p.serial, group: p.groupOf(t)}
	t.group.players += t.Players()
	if !t.guest {
		p.tickets++
		p.players += t.Players()
	}
	p.rouse(t)
	return true
}

// Remove takes a ticket out, if it is in the pool.
func (p *Pool) Remove(t *Ticket) {
	if !p.holds(t) {
		return
	}
	t.queue.delete(t.alarm, t)
	p.withdraw(t)
	t.queue, t.group = nil, nil
	if !t.guest {
		p.tickets--
		p.players -= t.Players()
		p.patience.leave(1, p.tickets)
	}
}

func (p *Pool) holds(t *Ticket) bool {
	return t.queue == &p.ready || t.queue == &p.asleep || t.queue == &p.lapsed
}

// withdraw hides t from every search.
func (p *Pool) withdraw(t *Ticket) {
	if t.group == nil {
		return
	}
	p.unpark(t, t.parked)
	t.leaveLanes()
	t.group.players -= t.Players()
	t.group = nil
}

func (t *Ticket) moveTo(queue *ordered[int64], alarm int64) {
	if t.queue != nil {
		t.queue.delete(t.alarm, t)
	}
	t.queue, t.alarm = queue, alarm
	queue.insert(alarm, t)
}

// rouse makes t ready for a search, or lapsed if it is too late for one.
func (p *Pool) rouse(t *Ticket) {
	if p.now >= t.expires {
		if t.parked != 0 {
			t.verdict = p.noRoom(t, t.parked)
		} else if t.verdict == nil && t.group != nil { // it missed its last call
			t.enterLanes(t.lastCall())
			t.verdict = p.diagnose(t, t.lastCall())
		}
		p.withdraw(t)
		t.moveTo(&p.lapsed, 0)
		return
	}
	t.enterLanes(p.now)
	t.moveTo(&p.ready, 0)
}

func (p *Pool) setTime(now time.Time) {
	at := now.UnixNano()
	if at > p.now {
		// A wait for a server is not the matcher's to shorten.
		p.patience.accrue(p.tickets-p.parked, time.Duration(at-p.now))
	}
	p.now = at
}

func (p *Pool) ringAlarms(now time.Time) {
	p.setTime(now)
	for end := p.search.steps + stepsPerCall; p.search.steps < end; p.search.steps += stepsPerCall / alarmsPerCall {
		first := p.asleep.first()
		if first == nil || first.key > p.now {
			return
		}
		p.rouse(first.ticket)
	}
}

// Next gives the next match to make now, and removes its tickets. Its work is bounded: if it gives
// nothing with work left, Wake says to call again at once.
func (p *Pool) Next(now time.Time) (Match, bool) {
	p.ringAlarms(now)
	for end := p.search.steps + stepsPerCall; p.search.steps < end; p.search.steps += 10 {
		if len(p.opened) > 0 {
			if f := p.fillOpened(); f.opening != nil {
				return p.takeFill(&f), true
			}
			continue
		}
		t := p.nextInTurn()
		if t == nil {
			break
		}
		if p.now >= t.expires {
			p.rouse(t)
		} else if m, ok := p.try(t); ok {
			return m, true
		}
	}
	return Match{}, false
}

// try looks for a new match or a running one for t, in the mode's order. If there is none now, it puts t to sleep.
func (p *Pool) try(t *Ticket) (Match, bool) {
	effort := t.effort(p.now)
	if p.mode.Backfill == BackfillFirst {
		if f := p.fillWith(t, effort); f.opening != nil {
			return p.takeFill(&f), true
		}
	}
	if p.searchAround(t, effort) {
		if p.defers(t) {
			return Match{}, false
		}
		m := p.search.match()
		for _, e := range m.Entries {
			e.Ticket.noteWait(p.now)
			p.Remove(e.Ticket)
		}
		return m, true
	}
	if p.mode.Backfill == BackfillLast && !t.holdsOut {
		if f := p.fillWith(t, effort); f.opening != nil {
			return p.takeFill(&f), true
		}
	}
	return Match{}, false
}

// searchAround reports whether t is in a new match that is due. If not, it puts t to sleep.
func (p *Pool) searchAround(t *Ticket, effort *effort) bool {
	s, open := &p.search, p.openRegions(t)
	p.unpark(t, open)
	if s.run(t, p.now, open, effort, wantDue) {
		return true
	}
	due := s.due
	t.holdsOut = due != never
	for i := range int(t.lanes) {
		if bit := uint64(1) << i; (open|t.parked)&bit == 0 && s.run(t, p.now, bit, effort, wantAny) {
			// All of them get in line, so that the match has the turn of its oldest.
			for _, member := range s.best.tickets {
				p.park(member, member.pingIndex(t.pings[i].region))
			}
		}
	}
	if p.now >= t.lastCall() && t.parked == 0 {
		t.verdict = p.diagnose(t, p.now)
	}
	t.moveTo(&p.asleep, p.nextAlarm(t, due, open))
	return false
}

// openRegions has a bit for each of t's lanes whose region has room.
func (p *Pool) openRegions(t *Ticket) (open uint64) {
	for i := range int(t.lanes) {
		if p.roomAt(t.place(i)) {
			open |= 1 << i
		}
	}
	return open
}

// deepAfter is the wait at which a ticket has its next deep search: 1 s, 4 s, 16 s and so on.
func (t *Ticket) deepAfter() time.Duration { return time.Second << (2 * min(t.deep, 12)) }

func (t *Ticket) effort(now int64) *effort {
	if now >= t.lastCall() {
		return &lastEffort
	}
	chosen := &usualEffort
	for ; t.deep < 12 && t.wait(now) >= t.deepAfter(); t.deep++ {
		chosen = &deepEffort
	}
	return chosen
}

// nextAlarm is when to search around t again. due is when a match that it holds out against falls due.
func (p *Pool) nextAlarm(t *Ticket, due int64, open uint64) int64 {
	alarm := t.expires
	if open == 0 && t.parked == 1<<len(t.pings)-1 {
		return alarm // only a server can help
	}
	alarm = min(alarm, t.since+int64(p.mode.nextWidening(t.wait(p.now))))
	if p.now < t.lastCall() {
		alarm = min(alarm, t.lastCall(), t.since+int64(t.deepAfter()))
	}
	if due != never {
		// The estimates behind due drift, so it is not trusted for long. All the tickets of a large match
		// see it coming; the newest keep a close watch, and the others need not.
		target := p.mode.TargetWait
		pause := max(target/200, t.wait(p.now)/32*time.Duration(p.mode.maxPlayers-2))
		alarm = min(alarm, max(due, p.now+int64(pause)), p.now+int64(target))
	}
	return max(alarm, p.now+1)
}

// Expired removes and returns up to most tickets whose time has run out. A caller that follows Wake has
// given each of them a last search, a second before the end.
func (p *Pool) Expired(now time.Time, most int) []Expiry {
	p.ringAlarms(now)
	var gone []Expiry
	for len(gone) < most && p.lapsed.len > 0 {
		t := p.lapsed.first().ticket
		gone = append(gone, Expiry{t, t.verdict})
		p.Remove(t)
	}
	return gone
}

// Wake is when Next or Expired could next give something without an arrival. With work left, it is the
// time of the last call.
func (p *Pool) Wake() (time.Time, bool) {
	if p.ready.len > 0 || len(p.opened) > 0 || p.lapsed.len > 0 || p.roomChanged || len(p.moving) > 0 {
		return time.Unix(0, p.now), true
	}
	if first := p.asleep.first(); first != nil {
		return time.Unix(0, max(first.key, p.now)), true
	}
	return time.Time{}, false
}

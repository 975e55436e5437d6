package match

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// Source is where the items come from that a Shares rule looks for.
type Source int

// The sources of items.
const (
	Listed    Source = iota // the rule's own
	PlayerIDs               // the ids of the players
	Anyones                 // those that some player has in an attribute
	Everyones               // those that every player has in it
)

// Stock is the items that a Shares rule looks for on each player's list.
type Stock struct {
	Source Source
	Items  []string
	// Attribute is an index into the mode's Attributes.
	Attribute int
}

// brought is what a party brings to the stock, as a word set.
func (c *Constraint) brought(players []*musterv1.Player, values [][]*structpb.Value) (words []string) {
	switch c.Stock.Source {
	case PlayerIDs:
		for _, player := range players {
			words = append(words, strings.Clone(player.Id))
		}
	case Anyones:
		return union(c.Party.apply(values[c.Stock.Attribute]))
	case Everyones:
		return intersection(c.Party.apply(values[c.Stock.Attribute]))
	case Listed:
	}
	return wordSet(words)
}

// stocks reports whether a group has an item in stock. A ticket's words are what it brings.
func (c *Constraint) stocks(group []*Ticket, t *Ticket, item string) bool {
	switch c.Stock.Source {
	case Listed:
		return slices.Contains(c.Stock.Items, item)
	case Everyones:
		return has(c.of(t).words, item) && c.onEveryList(group, item)
	default:
		return has(c.of(t).words, item) || slices.ContainsFunc(group, func(o *Ticket) bool { return has(c.of(o).words, item) })
	}
}

// stocked counts the items of a list that the group and t have in stock.
func (c *Constraint) stocked(list []string, group []*Ticket, t *Ticket) (n int) {
	for _, item := range list {
		if c.stocks(group, t, item) {
			n++
		}
	}
	return n
}

// mayShare is admits for a Shares rule. More players can only shrink a stock that everyone must have, and
// only add to one that anyone may bring.
func (c *Constraint) mayShare(group []*Ticket, t *Ticket, w waits) bool {
	brings, shrinks, grows := c.of(t).words, c.Stock.Source == Everyones, c.Stock.Source == PlayerIDs || c.Stock.Source == Anyones
	if shrinks && len(c.Min.Stages) == 0 || grows && len(c.Max.Stages) == 0 {
		return true
	}
	hopeless := func(list []string) bool {
		n := c.stocked(list, group, t)
		return !grows && n < c.Min.least(w) || !shrinks && !c.Max.allows(float64(n), w)
	}
	spoiled := func(list []string) bool {
		changed := grows && meet(list, brings) || shrinks && slices.ContainsFunc(list, func(item string) bool { return !has(brings, item) })
		return changed && hopeless(list)
	}
	return !slices.ContainsFunc(c.of(t).each.lists, hopeless) && !c.onSomeList(group, spoiled)
}

// shares checks a whole group.
func (c *Constraint) shares(group []*Ticket, w waits) bool {
	return !c.onSomeList(group, func(list []string) bool {
		n := c.stocked(list, group[1:], group[0])
		return n < c.Min.least(w) || !c.Max.allows(float64(n), w)
	})
}

func (c *Constraint) onSomeList(group []*Ticket, found func(list []string) bool) bool {
	return slices.ContainsFunc(group, func(t *Ticket) bool { return slices.ContainsFunc(c.of(t).each.lists, found) })
}

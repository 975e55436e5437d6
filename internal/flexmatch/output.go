package flexmatch

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// usualLife is the default ticket_ttl.
const usualLife = 2 * time.Minute

func (t *translator) write(options Options) *page {
	p, name := &page{clock: t.clock}, cmp.Or(options.Mode, t.root.word("name"), options.Fallback, "imported")
	p.comment(t.root, 0, "Imported from a FlexMatch rule set. %s", t.root.word("description"))
	p.comment(t.root, 0, "")
	t.explainTickets(p)
	p.comment(t.root, 0, "")
	t.explainSearch(p)
	if len(options.Regions) > 0 {
		p.field(t.root, 0, field{"regions", options.Regions})
	} else if t.latency != nil {
		p.line(t.root, 0, "regions: [default] # replace it with the regions that tickets report latency to")
	}
	p.line(t.root, 0, "modes:")
	p.line(t.root, 1, p.spell(name)+":")
	t.writeTeams(p)
	if len(t.declared) > 0 {
		p.line(t.root, 2, "attributes:")
	}
	for _, a := range t.declared {
		p.field(a.source, 3, a.field)
	}
	if t.rating != "" {
		p.field(t.root, 2, field{"rating", t.rating})
	}
	t.writeSettings(p)
	if len(t.conditions) > 0 {
		p.line(t.root, 2, "rules:")
	}
	for _, c := range t.conditions {
		p.condition(c, 3, nil)
	}
	t.writeTiming(p)
	return p
}

func (t *translator) explainTickets(p *page) {
	var required, optional, maps []string
	for _, a := range t.attributes {
		switch name := a.word("name"); {
		case a.word("type") == mapType:
			maps = append(maps, name)
		case a.get("default") == nil:
			required = append(required, name)
		default:
			optional = append(optional, name)
		}
	}
	say := func(names []string, format string) string {
		if len(names) == 0 {
			return ""
		}
		return strings.Replace(format, "NAMES", strings.Join(names, ", "), 1)
	}
	text := "Tickets need no attributes."
	if len(t.attributes) > 0 {
		text = "Tickets carry FlexMatch's attributes under the same names, as plain JSON values in each player's `attributes`." +
			say(required, " Enqueue refuses a player without: NAMES.") + say(optional, " May be left out: NAMES.") +
			say(maps, " No rule reads a map, so Muster neither checks nor gives a default to: NAMES.")
	}
	if t.rating != "" {
		text += " A player's `rating` is not read: " + t.rating + " stands in for it."
	}
	if t.latency != nil {
		text += " Give every ticket a `latency`, since one without passes any limit on ping. For a party, give the " +
			t.party(t.latency) + " of its players' pings to each region that all of them reach."
	}
	p.comment(t.root, 0, "%s", text)
}

func (t *translator) explainSearch(p *page) {
	var hints []string
	for _, key := range []string{"strategy", "batchingPreference", "sortByAttributes"} {
		for _, value := range t.algorithm.get(key).list() {
			hints = append(hints, key+" "+value.text)
		}
	}
	text := "Muster searches differently. It makes no batches: it looks among a ticket's nearest in " + cmp.Or(t.rating, "rating") +
		", evens out the teams by it, and picks the region with the lowest ping."
	if hints = append(hints, t.hints...); len(hints) > 0 {
		text += " These only steer FlexMatch's search, forbid no match, and are left out: " + strings.Join(hints, "; ") + "."
	}
	p.comment(t.root, 0, "%s", text)
}

func (t *translator) writeTeams(p *page) {
	p.line(t.root, 2, "teams:")
	for k, team := range t.teams {
		if team.number == 1 && team.copies > 1 {
			p.comment(team.source, 3, "Servers see %s, where FlexMatch says %s_1.", team.name(), team.base)
		}
		entry := fields{{"name", team.name()}}
		if t.alike(k) && team.number > 1 {
			continue
		} else if t.alike(k) && team.copies > 1 {
			entry = fields{{"name", team.base}, {"count", team.copies}}
		}
		size := field{"size", fields{{"min", team.min}, {"max", team.max}}}
		if team.fixed() {
			size.value = team.max
		}
		p.line(team.source, 3, "- "+p.spell(append(entry, size)))
	}
}

func (t *translator) writeSettings(p *page) {
	for _, s := range t.settings {
		if s.key == "party_rating" {
			if s.value != "mean" {
				p.field(s.source, 2, s.field)
			}
			continue
		}
		p.comment(s.source, 2, "%s", strings.TrimSuffix(s.source.word("name")+": "+s.source.word("description"), ": "))
		if s.note != "" {
			p.comment(s.source, 2, "%s", s.note)
		}
		p.field(s.source, 2, s.field)
	}
}

// condition writes a rule. A part of a rule repeats neither the name nor the description of its whole.
func (p *page) condition(c condition, depth int, whole *node) {
	entries := c.fields
	if c.source != whole {
		entries = append(fields{{"name", c.source.word("name")}}, entries...)
		if description := c.source.word("description"); description != "" {
			p.comment(c.source, depth, "%s", description)
		}
	}
	var lines []string
	for _, f := range entries {
		lines = append(lines, p.spellField(f))
	}
	if c.joiner != "" {
		lines = append(lines, c.joiner+":")
	} else if short := p.spell(entries); 2*depth+2+len(short) <= pageWidth {
		lines = []string{short}
	}
	p.line(c.source, depth, "- "+lines[0])
	for _, line := range lines[1:] {
		p.line(c.source, depth+1, line)
	}
	for _, part := range c.parts {
		p.condition(part, depth+2, c.source)
	}
}

// writeTiming covers what FlexMatch keeps outside a rule set, in its matchmaking configuration.
func (t *translator) writeTiming(p *page) {
	if life := min(t.lastStep+usualLife/4, time.Hour); life > usualLife {
		p.comment(t.root, 2, "Long enough for the last expansion. Set it to your RequestTimeoutSeconds.")
		p.field(t.root, 2, field{"ticket_ttl", life})
	}
	if slices.ContainsFunc(t.teams, func(team team) bool { return team.min[0].value < float64(team.max) }) {
		p.comment(t.root, 2, "A match starts as soon as its teams reach their minimum. To wait for fuller ones:")
		p.comment(t.root, 2, "target_wait: 5s")
	}
	if priority := t.algorithm.word("backfillPriority"); priority != "" {
		p.comment(t.root, 2, "backfillPriority is %s. If your matchmaking configuration uses backfill:", priority)
		p.comment(t.root, 2, "backfill: {order: %s}", map[bool]string{true: "last", false: "first"}[priority == "low"])
	}
}

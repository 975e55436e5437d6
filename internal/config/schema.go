package config

import (
	"encoding/json"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/mustermm/muster/coordinator/match"
	"github.com/mustermm/muster/internal/wire"
)

// The schema is the one list of settings: editors complete from it, and conform checks files against it.
type (
	schema     = jsonschema.Schema
	properties = map[string]*schema
)

const (
	durationPattern = `^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$`
	durationHint    = "write a number and a unit, such as 500ms, 30s or 2m"
)

// Schema is the JSON Schema of a configuration file.
func Schema() ([]byte, error) {
	text, err := json.MarshalIndent(fileSchema, "", "  ")
	return append(text, '\n'), err
}

var fileSchema = func() *schema {
	s := object("The regions and game modes of a Muster fleet.", properties{
		"regions": sized(list("Where servers run. Without it there is one region, called default.", name("")), 1, wire.MaxRegions),
		"modes":   sized(named("The game modes, by name.", ref("mode", "")), 1, wire.MaxModes),

		"allocators": allocatorsSchema(),
		"transit":    object("Transit halls.", properties{"allocator": name("Where they come from. The default is registered.")}),
		"rejoin_keys": sized(list("Public keys, in PEM form, of the login service that vouches for players who ask to rejoin.",
			&schema{Type: "string"}), 0, maxRejoinKeys),
	}, "modes")
	s.Schema, s.Title = "https://json-schema.org/draft/2020-12/schema", "Muster configuration"
	s.Defs = definitions
	return s
}()

var definitions = properties{
	"mode": object("A game mode.", properties{
		"teams": either("The teams: {count: 2, size: 5}, or a list of named ones.",
			teamSchema("count"), sized(list("", teamSchema("name")), 1, wire.MaxMatchPlayers)),
		"equal_sizes":  {Type: "boolean", Description: "All teams have the same number of players."},
		"size_gap":     ref("limit", "The most by which two teams' sizes may differ."),
		"multiple_of":  integer("Every team's size is a multiple of this.", 1, wire.MaxMatchPlayers),
		"party_gap":    ref("limit", "The most by which the teams' largest parties may differ in size. With 0, premades face premades."),
		"spread":       ref("limit", "The most that the highest ticket rating may exceed the lowest."),
		"team_gap":     ref("limit", "The most that the highest team mean may exceed the lowest."),
		"rating":       name("A number among attributes that stands in for each player's rating."),
		"party_rating": choice("How a party's rating is taken. The default is mean.", aggregates),
		"ping":         ref("limit", "The most ping, in milliseconds, from a ticket to its match's region."),
		"target_wait":  duration("The mean wait to spend on closer matches. The default, 0s, matches as soon as the rules allow."),
		"attributes":   sized(named("Types and defaults of the attributes that players carry.", ref("attribute", "")), 0, maxRules),
		"rules":        sized(list("Rules on attributes.", ref("rule", "")), 0, maxRules),
		"custom":       sized(list("Names of rules written in Go.", name("")), 0, maxRules),

		"allocator": name("Where its servers come from. The default is registered."),
		"ready_check": object("Ask every player to accept before a server is reserved.", properties{
			"timeout":  duration("How long they have."),
			"cooldown": duration("How long a player who does not accept may not queue. The default is 0s."),
		}, "timeout"),
		"backfill": object("Fill the empty seats of running matches.", properties{
			"when":  choice("Whenever a seat is empty (auto, the default), or when the game asks.", []string{"auto", "requested"}),
			"order": choice("Before new matches are made (first, the default), or only with tickets that have no new match.", backfillOrders),
		}),

		"ticket_ttl":      duration("How long a ticket waits before it expires. The default is 2m."),
		"arrival_timeout": duration("From assignment to Admit. The default is 45s."),
		"load_timeout":    duration("Replaces arrival_timeout once the player has set off. The default is 2m."),
		"start_timeout":   duration("From an assembled match to StartMatch. The default is 2m."),
		"reserve_timeout": duration("How long a match may take to get its server. The default is 1m."),
		"max_requeues":    integer("How often a ticket is queued again after it had a server. The default is 2.", 0, 100),
		"max_tickets":     integer("The queue refuses new tickets at this size. The default is 500000.", 1, 100_000_000),
		"bands": list("Ascending rating borders between work queues, in hundreds. The default is [1200, 1500, 1800].",
			&schema{Type: "integer", Minimum: new(100.0), Maximum: new(4900.0), MultipleOf: new(100.0)}),
	}, "teams"),

	"limit": either("A number, or a limit that widens with the wait.", amount(""), object("", properties{
		"start": amount("The limit for a new ticket."),
		"step":  amount("How far it moves towards cap each time."),
		"every": duration("The time between steps."),
		"cap":   amount("Where it stops."),
		"after": sized(&schema{
			Type: "object", Description: "Instead of step, every and cap: the limit from each wait on, such as {10s: 200, 30s: 500}.",
			PropertyNames: duration(""), AdditionalProperties: amount(""),
		}, 1, maxStages),
		"steady": {Type: "boolean", Description: "Widen evenly instead of in steps."},
		"by":     choice("Whose wait counts. The default is oldest; for ping it is own, which only ping allows.", clocks),
	}, "start")),

	"attribute": object("An attribute.", properties{
		"type":    choice("A list holds texts. true and false are texts.", types),
		"default": ref("value", "For a player who lacks it. Without one, such a ticket is refused."),
		"party":   choice("How a distance rule takes a party's number. The default is mean.", aggregates),
	}, "type"),

	"value": either("", append(scalars(), list("", either("", scalars()...)))...),

	"rule": object("A rule: one of same, different, distance, overlap, block, require, count, roles, shares, compare, any, all and none, with its options.", properties{
		"same":      name("All players have the same value of this attribute."),
		"different": name("No two players have the same value of this attribute."),
		"distance":  name("The parties' values of this number are within max of each other."),
		"overlap":   name("From min items, by default one, to max are on every player's list."),
		"block":     name("This list holds ids of players whom its owner will not meet."),
		"require":   name("Every player's value passes is, is_not, at_least and at_most."),
		"count":     name("From min to max players have a value that passes is, is_not, at_least and at_most."),
		"roles":     name("This list holds the roles that a player accepts; each team gets those under need."),
		"shares":    name("Each player's list has from min to max of the items under with."),
		"compare":   ref("measure", "Each of these numbers stands to each of those under to as must_be, or min and max, say."),
		"any":       parts("At least one of these rules holds."),
		"all":       parts("All of these rules hold."),
		"none":      parts("None of these rules holds."),

		"min":      ref("limit", "For overlap, count and shares. For compare, the least difference."),
		"max":      ref("limit", "For distance, overlap, count and shares. For compare, the largest difference."),
		"is":       ref("value", "The value, or an item of a list, is this or one of these."),
		"is_not":   ref("value", "Neither the value nor any item of a list is this or one of these."),
		"at_least": {Type: "number", Description: "The number is this or more."},
		"at_most":  {Type: "number", Description: "The number is this or less."},
		"need":     sized(named("Seats in each team, by role.", integer("", 1, wire.MaxMatchPlayers)), 1, match.MaxRoles),
		"with": either("For shares: a list of items, player_ids, or what anyone or everyone has in an attribute.",
			list("", &schema{Type: "string"}), choice("", []string{"player_ids"}), sized(object("", properties{
				"anyone":   name("The items that some player has in this attribute."),
				"everyone": name("The items that every player has in this attribute."),
			}), 1, 1)),
		"to":      ref("measure", "For compare: the other side."),
		"must_be": choice("For compare, instead of min and max.", relations),

		"name":  name("What explanations call the rule."),
		"per":   choice("Apply the rule to the whole match, or in each team. The default is match, except for roles.", []string{"match", "team"}),
		"teams": teamNames("Apply the rule in each of these teams only."),
		"party": choice("Every player counts with their party's value, taken this way, instead of their own.", poolings),
		"until": duration("Drop the rule after this wait."),
		"by":    choice("Whose wait until follows. The default is oldest.", clocks[:2]),
	}),

	"measure": either("A number, or a statistic of the match.", &schema{Type: "number"}, object("", properties{
		"each":    name("Every player's value of this number."),
		"mean":    name("The players' mean of this number."),
		"highest": name("The highest value of this number."),
		"lowest":  name("The lowest value of this number."),
		"median":  name("The players' median of this number."),
		"sum":     name("The players' total of this number."),
		"count":   choice("How many players there are.", []string{"players"}),
		"teams":   teamNames("Read only the players of these teams."),
		"per":     choice("Take one statistic of the match, the default, or one of each team.", []string{"match", "team"}),
		"across":  choice("With per: team, make one number of the teams' numbers.", statistics[match.Average:match.Headcount]),
	})),
}

// Each list is in the order of package match's constants.
var (
	aggregates     = []string{"mean", "highest", "lowest"}
	clocks         = []string{"oldest", "newest", "own"}
	backfillOrders = []string{"first", "last"}
	types          = []string{"text", "number", "list"}
	statistics     = []string{"each", "mean", "highest", "lowest", "median", "sum", "count"}
	// These two leave out the zero value.
	poolings  = []string{"mean", "highest", "lowest", "union", "intersection"}
	relations = []string{"below", "at_most", "equal", "unequal", "at_least", "above"}
)

func parts(about string) *schema { return sized(list(about, ref("rule", "")), 1, maxRules) }

func teamNames(about string) *schema {
	return either(about, name(""), sized(list("", name("")), 1, wire.MaxMatchPlayers))
}

func teamSchema(required string) *schema {
	size := func() *schema { return integer("", 1, wire.MaxMatchPlayers) }
	return object("", properties{
		"name":  name("The team's name. Several teams are called name-1, name-2 and so on."),
		"count": integer("How many such teams there are.", 1, wire.MaxMatchPlayers),
		"size": either("Players in the team: a number, or {min: 2, max: 4}.", size(),
			object("", properties{"min": ref("limit", "It may drop with the wait."), "max": size()}, "min", "max")),
	}, required, "size")
}

func object(about string, keys properties, required ...string) *schema {
	return &schema{Type: "object", Description: about, Properties: keys, Required: required, AdditionalProperties: &schema{Not: &schema{}}}
}

func named(about string, value *schema) *schema {
	return &schema{Type: "object", Description: about, PropertyNames: name(""), AdditionalProperties: value}
}

func list(about string, item *schema) *schema {
	return &schema{Type: "array", Description: about, Items: item}
}

func sized(s *schema, least, most int) *schema {
	if s.Type == "array" {
		s.MinItems, s.MaxItems = &least, &most
	} else {
		s.MinProperties, s.MaxProperties = &least, &most
	}
	return s
}

// either takes forms that differ in type.
func either(about string, forms ...*schema) *schema { return &schema{Description: about, AnyOf: forms} }

func ref(definition, about string) *schema {
	return &schema{Ref: refPrefix + definition, Description: about}
}

func scalars() []*schema { return []*schema{{Type: "string"}, {Type: "number"}, {Type: "boolean"}} }

func name(about string) *schema {
	return &schema{Type: "string", Description: about, MinLength: new(1), MaxLength: new(wire.MaxIDBytes)}
}

func duration(about string) *schema {
	return &schema{Type: "string", Description: about, Pattern: durationPattern}
}

func integer(about string, least, most float64) *schema {
	return &schema{Type: "integer", Description: about, Minimum: &least, Maximum: &most}
}

func amount(about string) *schema {
	return &schema{Type: "number", Description: about, Minimum: new(0.0), Maximum: new(float64(wire.MaxRating))}
}

func choice(about string, words []string) *schema {
	s := &schema{Type: "string", Description: about}
	for _, word := range words {
		s.Enum = append(s.Enum, word)
	}
	return s
}

package match

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// Type is the type of an attribute.
type Type int

// The types of attribute.
const (
	Text   Type = iota // true and false count as texts
	Number             // within ±wire.MaxRating
	List               // of texts
)

func (t Type) String() string { return [...]string{"text", "number", "list"}[t] }

// Attribute is a value that every player of a mode has.
type Attribute struct {
	Name string
	Type Type
	// Default stands in for a missing value. Without one, the attribute is required.
	Default *structpb.Value
	// Party is how a Distance rule takes a party's number.
	Party Aggregate
}

// Check says what is wrong with v as a value of this type.
func (t Type) Check(v *structpb.Value) error {
	switch kind := v.GetKind().(type) {
	case *structpb.Value_StringValue, *structpb.Value_BoolValue:
		if t == Text {
			return nil
		}
	case *structpb.Value_NumberValue:
		if t == Number && !(math.Abs(kind.NumberValue) <= wire.MaxRating) {
			return fmt.Errorf("must be a finite number between %g and %g, not %g", -wire.MaxRating, wire.MaxRating, kind.NumberValue)
		}
		if t == Number {
			return nil
		}
	case *structpb.Value_ListValue:
		if t == List && !slices.ContainsFunc(kind.ListValue.GetValues(), func(item *structpb.Value) bool { return Text.Check(item) != nil }) {
			return nil
		}
	}
	return fmt.Errorf("must be %s", [...]string{"a text", "a number", "a list of texts"}[t])
}

// Words spells a value as texts that compare as the value does.
func Words(v *structpb.Value) []string { return appendWords(nil, v) }

func appendWords(words []string, v *structpb.Value) []string {
	switch kind := v.GetKind().(type) {
	case *structpb.Value_StringValue:
		return append(words, strings.Clone(kind.StringValue))
	case *structpb.Value_BoolValue:
		return append(words, strconv.FormatBool(kind.BoolValue))
	case *structpb.Value_NumberValue:
		return append(words, strconv.FormatFloat(kind.NumberValue+0, 'g', -1, 64)) // +0 makes -0 plain zero
	}
	for _, item := range v.GetListValue().GetValues() {
		words = appendWords(words, item)
	}
	return words
}

// values gives each player's value: their own, or the ticket's, or the default.
func (a *Attribute) values(req *musterv1.EnqueueRequest) ([]*structpb.Value, error) {
	values := make([]*structpb.Value, len(req.Players))
	for i, player := range req.Players {
		v, own := player.Attributes[a.Name]
		if !own {
			v = req.Attributes[a.Name]
		}
		field := func() string { return fmt.Sprintf("players[%d].attributes[%q]", i, a.Name) }
		if v == nil {
			if v = a.Default; v == nil {
				return nil, wire.Invalid(field(), "is missing; this mode needs a %s, on the player or the ticket", a.Type)
			}
		}
		if err := a.Type.Check(v); err != nil {
			if !own {
				return nil, wire.Invalid(fmt.Sprintf("attributes[%q]", a.Name), "%v", err)
			}
			return nil, wire.Invalid(field(), "%v", err)
		}
		values[i] = v
	}
	return values, nil
}

// Pooling is how a rule makes one value for all of a party's players.
type Pooling int

// The poolings. The first three after Unpooled are for numbers, and the others for lists.
const (
	Unpooled Pooling = iota
	PoolMean
	PoolHighest
	PoolLowest
	PoolUnion
	PoolIntersection
)

// apply gives each player the party's value. Texts cannot be pooled, and stay as they are.
func (p Pooling) apply(values []*structpb.Value) []*structpb.Value {
	if p == Unpooled || len(values) == 1 || Text.Check(values[0]) == nil {
		return values
	}
	var pooled *structpb.Value
	switch p {
	case PoolUnion:
		pooled = listOf(union(values))
	case PoolIntersection:
		pooled = listOf(intersection(values))
	default:
		pooled = structpb.NewNumberValue(Aggregate(p-PoolMean).of(len(values), func(i int) float64 { return values[i].GetNumberValue() }))
	}
	return slices.Repeat([]*structpb.Value{pooled}, len(values))
}

func listOf(words []string) *structpb.Value {
	list := &structpb.ListValue{}
	for _, word := range words {
		list.Values = append(list.Values, structpb.NewStringValue(word))
	}
	return structpb.NewListValue(list)
}

func union(values []*structpb.Value) (words []string) {
	for _, v := range values {
		words = appendWords(words, v)
	}
	return wordSet(words)
}

func intersection(values []*structpb.Value) []string {
	words := wordSet(Words(values[0]))
	for _, v := range values[1:] {
		theirs := wordSet(Words(v))
		words = slices.DeleteFunc(words, func(word string) bool { return !has(theirs, word) })
	}
	return words
}

// A word set is a sorted slice without repeats.
func wordSet(words []string) []string {
	slices.Sort(words)
	return slices.Compact(words)
}

func has(set []string, word string) bool {
	_, found := slices.BinarySearch(set, word)
	return found
}

func meet(a, b []string) bool {
	if len(a) > len(b) {
		a, b = b, a
	}
	return slices.ContainsFunc(a, func(word string) bool { return has(b, word) })
}

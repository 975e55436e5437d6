package config

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
)

const refPrefix = "#/$defs/"

var durationSyntax = regexp.MustCompile(durationPattern)

var kindNames = map[string]string{
	"object": "a map", "array": "a list", "string": "a text", "number": "a number", "integer": "a whole number",
	"boolean": "true or false", "null": "empty",
}

// conform checks a tree against the parts of JSON Schema that schema.go uses. A general validator knows
// no line numbers, and cannot tell which of several forms was meant.
func conform(n *node, s *schema) *Error {
	about := s.Description
	if s.Ref != "" {
		s = definitions[strings.TrimPrefix(s.Ref, refPrefix)]
	}
	forms := s.AnyOf
	if forms == nil {
		forms = []*schema{s}
	}
	i := slices.IndexFunc(forms, func(form *schema) bool { return form.Type == n.kind || form.Type == "number" && n.kind == "integer" })
	switch {
	case s.Pattern == durationPattern && !durationSyntax.MatchString(n.text()):
		return n.errorf(durationHint, "must be a duration")
	case i < 0:
		return wrongKind(n, forms, about)
	}
	switch s = forms[i]; s.Type {
	case "object":
		return conformMap(n, s)
	case "array":
		return conformList(n, s)
	case "string":
		return conformText(n, s)
	default:
		return conformNumber(n, s)
	}
}

func wrongKind(n *node, forms []*schema, hint string) *Error {
	var wanted []string
	for _, form := range forms {
		wanted = append(wanted, kindNames[form.Type])
	}
	if forms[0].Type == "string" && n.scalar != nil {
		hint = "put it in quotes"
	} else if hint == "" {
		hint = "write " + wanted[0]
	}
	found := kindNames[n.kind]
	if n.scalar != nil {
		found = fmt.Sprintf("%#v", n.scalar)
	}
	return n.errorf(hint, "must be %s, but it is %s", strings.Join(wanted, " or "), found)
}

func conformMap(n *node, s *schema) *Error {
	if problem := conformCount(n, s.MinProperties, s.MaxProperties); problem != nil {
		return problem
	}
	for _, child := range n.children {
		value := s.Properties[child.key]
		if s.PropertyNames != nil {
			value = s.AdditionalProperties
			if problem := conform(&node{line: child.line, path: child.path, kind: "string", scalar: child.key}, s.PropertyNames); problem != nil {
				return problem
			}
		}
		if value == nil {
			return child.errorf(suggest(child.key, slices.Sorted(maps.Keys(s.Properties))), "unknown key")
		}
		if problem := conform(child, value); problem != nil {
			return problem
		}
	}
	for _, key := range s.Required {
		if n.get(key) == nil {
			return n.errorf(strings.TrimSpace("add it. "+s.Properties[key].Description), "%s is missing", key)
		}
	}
	return nil
}

func conformList(n *node, s *schema) *Error {
	for _, item := range n.children {
		if problem := conform(item, s.Items); problem != nil {
			return problem
		}
	}
	return conformCount(n, s.MinItems, s.MaxItems)
}

func conformCount(n *node, least, most *int) *Error {
	if count := len(n.children); least != nil && (count < *least || count > *most) {
		return n.errorf(fmt.Sprintf("give %d to %d", *least, *most), "has %d entries", count)
	}
	return nil
}

func conformText(n *node, s *schema) *Error {
	text := n.text()
	if s.Enum != nil && !slices.Contains(s.Enum, any(text)) {
		var words []string
		for _, word := range s.Enum {
			words = append(words, fmt.Sprint(word))
		}
		return n.errorf(suggest(text, words), "%q is not a choice here", text)
	}
	if s.MinLength != nil && (len(text) < *s.MinLength || len(text) > *s.MaxLength) {
		return n.errorf(fmt.Sprintf("a name has %d to %d bytes", *s.MinLength, *s.MaxLength), "is %d bytes long", len(text))
	}
	return nil
}

func conformNumber(n *node, s *schema) *Error {
	v := n.number()
	if s.Minimum != nil && (v < *s.Minimum || v > *s.Maximum) {
		return n.errorf(fmt.Sprintf("use %.0f to %.0f", *s.Minimum, *s.Maximum), "%v is out of range", v)
	}
	if step := s.MultipleOf; step != nil && math.Mod(v, *step) != 0 {
		return n.errorf(fmt.Sprintf("use %v", math.Round(v / *step)**step), "%v is not a multiple of %v", v, *step)
	}
	return nil
}

// suggest names the choice that a word is a slip for, or else lists them all.
func suggest(word string, choices []string) string {
	best, fewest := "", len(word)/3+2
	for _, choice := range choices {
		if edits := editDistance(strings.ToLower(word), choice); edits < fewest && edits < len(choice) {
			best, fewest = choice, edits
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %s?", best)
	}
	return "the choices are " + strings.Join(choices, ", ")
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

package flexmatch

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mustermm/muster/internal/wire"
)

const maxDepth = 16

// node is a JSON value that knows where it stands. The methods that read one take nil as "not set".
type node struct {
	line     int
	key      string
	parent   *node
	subject  string // what errors call it and its children
	kind     hujson.Kind
	text     string // of a string or a number
	children []*node
}

func (n *node) errorf(format string, args ...any) *Error {
	named := n
	for named.subject == "" {
		named = named.parent
	}
	return &Error{Line: n.line, Subject: named.subject, Message: fmt.Sprintf(format, args...)}
}

func (n *node) get(key string) *node {
	if n == nil {
		return nil
	}
	if i := slices.IndexFunc(n.children, func(child *node) bool { return child.key == key }); i >= 0 && n.children[i].kind != 'n' {
		return n.children[i]
	}
	return nil
}

// list is the items of a list, or else the value alone.
func (n *node) list() []*node {
	switch {
	case n == nil:
		return nil
	case n.kind == '[':
		return n.children
	default:
		return []*node{n}
	}
}

func readDocument(from io.Reader) (*node, error) {
	text, err := io.ReadAll(io.LimitReader(from, MaxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > MaxBytes {
		return nil, fmt.Errorf("the rule set is over the limit of %d KiB", MaxBytes>>10)
	}
	if text, _, err = transform.Bytes(unicode.BOMOverride(encoding.UTF8Validator), text); err != nil {
		return nil, fmt.Errorf("save the rule set as UTF-8: %w", err)
	}
	value, err := hujson.Parse(append(text, '\n')) // a comment has to end its line
	if err != nil {
		return nil, fmt.Errorf("not valid JSON: %s", strings.TrimPrefix(err.Error(), "hujson: "))
	}
	b := builder{text: text, line: 1}
	root := &node{subject: "rule set", line: b.lineAt(value.StartOffset)}
	if problem := b.fill(root, &value, 0); problem != nil {
		return nil, problem
	}
	return root, nil
}

// builder makes nodes in the order of the text.
type builder struct {
	text         []byte
	offset, line int
}

func (b *builder) lineAt(offset int) int {
	b.line += strings.Count(string(b.text[b.offset:offset]), "\n")
	b.offset = offset
	return b.line
}

func (b *builder) fill(n *node, value *hujson.Value, depth int) *Error {
	if n.kind = value.Value.Kind(); depth > maxDepth {
		return n.errorf("nests more than %d deep", maxDepth)
	}
	add := func(key string, line int, value *hujson.Value) *Error {
		n.children = append(n.children, &node{line: line, key: key, parent: n})
		return b.fill(n.children[len(n.children)-1], value, depth+1)
	}
	switch value := value.Value.(type) {
	case hujson.Literal:
		n.text = value.String()
	case *hujson.Array:
		for i := range value.Elements {
			if problem := add(n.key, b.lineAt(value.Elements[i].StartOffset), &value.Elements[i]); problem != nil {
				return problem
			}
		}
	case *hujson.Object:
		seen := map[string]int{}
		for i := range value.Members {
			member := &value.Members[i]
			name, _ := member.Name.Value.(hujson.Literal)
			key, line := name.String(), b.lineAt(member.Name.StartOffset)
			if first, repeated := seen[key]; repeated {
				return (&node{line: line, parent: n}).errorf(
					"the key %q is repeated from line %d, so one of the two would be lost; remove one, or split this object in two", key, first)
			}
			seen[key] = line
			if problem := add(key, line, &member.Value); problem != nil {
				return problem
			}
		}
	}
	return nil
}

// object checks that n is an object with none but these keys.
func (t *translator) object(n *node, keys ...string) {
	if n == nil {
		return
	}
	if n.kind != '{' {
		t.fail(n, "must be an object")
	}
	for _, child := range n.children {
		if !slices.Contains(keys, child.key) {
			t.fail(child, "unknown key %q; the keys here are %s", child.key, strings.Join(keys, ", "))
		}
	}
}

// need gives a member that must be there.
func (t *translator) need(n *node, key string) *node {
	if child := n.get(key); child != nil {
		return child
	}
	t.fail(n, "%s is missing", key)
	return &node{line: n.line, key: key, parent: n}
}

func (t *translator) text(n *node) string {
	if n == nil {
		return ""
	}
	if n.kind != '"' {
		t.fail(n, "%s must be a string", n.key)
	}
	return n.text
}

// choice reads one of some words. The first is the default.
func (t *translator) choice(n *node, words ...string) string {
	if n == nil {
		return words[0]
	}
	if !slices.Contains(words, t.text(n)) {
		t.fail(n, "%s is %q; it must be one of %s", n.key, n.text, strings.Join(words, ", "))
		return words[0]
	}
	return n.text
}

// asNumber reads a number, which real rule sets often quote.
func (n *node) asNumber() (float64, bool) {
	number, err := strconv.ParseFloat(strings.TrimSpace(n.text), 64)
	return number + 0, err == nil && math.Abs(number) <= wire.MaxRating
}

func (t *translator) number(n *node) float64 {
	number, ok := n.asNumber()
	if !ok {
		t.fail(n, "%s must be a number within ±%g, not %q", n.key, wire.MaxRating, n.text)
		return 0
	}
	return number
}

// headcount reads a number of players or teams.
func (t *translator) headcount(n *node) int {
	number := t.number(n)
	if number != math.Trunc(number) || number < 0 || number > wire.MaxMatchPlayers {
		t.fail(n, "%s must be a whole number up to %d, not %s", n.key, wire.MaxMatchPlayers, n.text)
		return 0
	}
	return int(number)
}

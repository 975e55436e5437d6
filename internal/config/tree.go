package config

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits on a document once its aliases are expanded.
const (
	maxNodes = 200_000
	maxDepth = 32
)

// node is a YAML value that knows where it stands. The methods that read one take nil as "not set".
type node struct {
	line      int
	key, path string
	kind      string // as JSON Schema names it
	scalar    any    // string, float64 or bool
	children  []*node
}

func (n *node) errorf(hint, format string, args ...any) *Error {
	return &Error{Line: n.line, Path: n.path, Message: fmt.Sprintf(format, args...), Hint: hint}
}

func (n *node) get(key string) *node {
	for _, child := range n.all() {
		if child.key == key {
			return child
		}
	}
	return nil
}

func (n *node) all() []*node {
	if n == nil {
		return nil
	}
	return n.children
}

// list is the items of a list, or else the value alone.
func (n *node) list() []*node {
	if n == nil || n.kind == "array" {
		return n.all()
	}
	return []*node{n}
}

func scalarOr[T any](n *node, fallback T) T {
	if n != nil {
		if v, ok := n.scalar.(T); ok {
			return v
		}
	}
	return fallback
}

func (n *node) text() string           { return scalarOr(n, "") }
func (n *node) number() float64        { return scalarOr(n, 0.0) }
func (n *node) isTrue() bool           { return scalarOr(n, false) }
func (n *node) intOr(fallback int) int { return int(scalarOr(n, float64(fallback))) }

// plain is a scalar or a list of them, as Go values.
func (n *node) plain() any {
	if n.kind != "array" {
		return n.scalar
	}
	items := []any{}
	for _, item := range n.children {
		items = append(items, item.plain())
	}
	return items
}

func readTree(text []byte) (*node, *Error) {
	top := &node{line: 1}
	if len(text) > MaxBytes {
		return nil, top.errorf("share settings between modes with YAML anchors", "the file is over the limit of %d KiB", MaxBytes>>10)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), text)
	if err != nil {
		return nil, top.errorf("save it as UTF-8", "%v", err)
	}
	// The parser miscounts lines that end in CRLF.
	file, err := parser.ParseBytes(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), 0, parser.AllowDuplicateMapKey())
	if err != nil {
		if syntax, ok := errors.AsType[yaml.Error](err); ok && syntax.GetToken() != nil {
			top.line, err = syntax.GetToken().Position.Line, errors.New(syntax.GetMessage())
		}
		return nil, top.errorf("indent with spaces, put a space after each colon, and close every bracket and quote", "not valid YAML: %v", err)
	}
	docs := slices.DeleteFunc(file.Docs, func(doc *ast.DocumentNode) bool { return doc.Body == nil || doc.Body.Type() == ast.DirectiveType })
	if len(docs) == 0 {
		return nil, top.errorf("the least is `modes: {duel: {teams: {count: 2, size: 1}}}`", "the file is empty")
	}
	if len(docs) > 1 {
		top.line = lineOf(docs[1].Body)
		return nil, top.errorf("remove the `---` and keep one `modes` section", "a second YAML document starts here")
	}
	b := builder{anchors: map[string]ast.Node{}}
	return top, b.fill(top, docs[0].Body, 0)
}

func lineOf(n ast.Node) int { return n.GetToken().Position.Line }

type builder struct {
	anchors map[string]ast.Node
	nodes   int
}

func (b *builder) fill(n *node, source ast.Node, depth int) *Error {
	if b.nodes++; b.nodes > maxNodes || depth > maxDepth {
		return n.errorf("look for an alias that includes itself", "the file nests or repeats too much")
	}
	switch source := source.(type) {
	case *ast.AnchorNode:
		b.anchors[source.Name.GetToken().Value] = source.Value
		return b.fill(n, source.Value, depth+1)
	case *ast.AliasNode:
		name := source.Value.GetToken().Value
		if b.anchors[name] == nil {
			return n.errorf("put &"+name+" on an earlier value", "the alias *%s has no anchor", name)
		}
		return b.fill(n, b.anchors[name], depth+1)
	case *ast.MappingNode:
		return b.fillMap(n, source.Values, depth)
	case *ast.SequenceNode:
		n.kind = "array"
		for i, item := range source.Values {
			child := &node{line: lineOf(item), path: fmt.Sprintf("%s[%d]", n.path, i)}
			n.children = append(n.children, child)
			if problem := b.fill(child, item, depth+1); problem != nil {
				return problem
			}
		}
	case *ast.NullNode, nil:
		n.kind = "null"
	case *ast.BoolNode:
		n.kind, n.scalar = "boolean", source.Value
	case *ast.StringNode:
		n.kind, n.scalar = "string", source.Value
	case *ast.LiteralNode:
		n.kind, n.scalar = "string", source.Value.Value
	case *ast.IntegerNode, *ast.FloatNode:
		var number float64
		if err := yaml.NodeToValue(source, &number); err != nil {
			return n.errorf("write a plain number", "%v", err)
		}
		if n.kind, n.scalar = "number", number; number == math.Trunc(number) {
			n.kind = "integer"
		}
	default:
		return n.errorf("write a finite number, a text, a list or a map", "%s is not supported", source.GetToken().Value)
	}
	return nil
}

func (b *builder) fillMap(n *node, entries []*ast.MappingValueNode, depth int) *Error {
	n.kind = "object"
	lines := map[string]int{}
	var merged []*node
	for _, entry := range entries {
		key := entry.Key.GetToken().Value
		child := &node{line: lineOf(entry.Key), key: key, path: strings.TrimPrefix(n.path+"."+key, ".")}
		if first, repeated := lines[key]; repeated {
			return child.errorf(fmt.Sprintf("it is also on line %d; keep one of them", first), "this key is repeated")
		}
		if lines[key] = child.line; entry.Key.IsMergeKey() {
			child.path = n.path
		}
		if problem := b.fill(child, entry.Value, depth+1); problem != nil {
			return problem
		}
		if !entry.Key.IsMergeKey() {
			n.children = append(n.children, child)
			continue
		}
		for _, base := range child.list() {
			if base.kind != "object" {
				return child.errorf("write `<<: *name`, where &name is on a map", "only a map can be merged")
			}
			merged = append(merged, base.children...)
		}
	}
	for _, child := range merged {
		if _, overridden := lines[child.key]; !overridden {
			lines[child.key] = child.line
			n.children = append(n.children, child)
		}
	}
	return nil
}

// reader turns a tree that fits the schema into a Config, and keeps the first mistake that it meets.
type reader struct{ problem *Error }

func (r *reader) fail(n *node, hint, format string, args ...any) {
	if r.problem == nil {
		r.problem = n.errorf(hint, format, args...)
	}
}

// duration reads a setting that must be from least to an hour.
func (r *reader) duration(n *node, fallback, least time.Duration) time.Duration {
	if n == nil {
		return fallback
	}
	return r.parseDuration(n, n.text(), least)
}

func (r *reader) parseDuration(n *node, text string, least time.Duration) time.Duration {
	d, err := time.ParseDuration(text)
	if err != nil {
		r.fail(n, durationHint, "%q is not a duration", text)
	} else if d < least || d > time.Hour {
		r.fail(n, fmt.Sprintf("use %v to 1h", least), "%s is out of range", text)
	}
	return min(max(d, least), time.Hour)
}

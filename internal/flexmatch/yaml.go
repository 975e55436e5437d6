package flexmatch

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// pageWidth is where comments wrap.
const pageWidth = 100

// fields is a YAML map in order.
type fields []field

type field struct {
	key   string
	value any
}

// page is the output, and the source of each of its lines.
type page struct {
	lines   []string
	sources []*node
	// clock is whose wait its limits follow.
	clock string
}

func (p *page) line(source *node, depth int, text string) {
	p.lines, p.sources = append(p.lines, strings.Repeat("  ", depth)+text), append(p.sources, source)
}

func (p *page) field(source *node, depth int, f field) { p.line(source, depth, p.spellField(f)) }

// comment writes any text as comment lines.
func (p *page) comment(source *node, depth int, format string, args ...any) {
	text := "#"
	for _, word := range strings.FieldsFunc(fmt.Sprintf(format, args...), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }) {
		if text != "#" && 2*depth+len(text)+1+len(word) > pageWidth {
			p.line(source, depth, text)
			text = "#"
		}
		text += " " + word
	}
	p.line(source, depth, text)
}

var (
	plainText    = regexp.MustCompile(`^[A-Za-z][\w-]*$`)
	reservedText = regexp.MustCompile(`^(?i:true|false|null|yes|no|on|off|y|n)$`)
)

func (p *page) spellField(f field) string { return p.spell(f.key) + ": " + p.spell(f.value) }

// spell writes a value on one line.
func (p *page) spell(value any) string {
	var parts []string
	switch value := value.(type) {
	case string:
		if plainText.MatchString(value) && !reservedText.MatchString(value) {
			return value
		}
		return strconv.Quote(value) // Go's escapes are among YAML's
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	case time.Duration:
		return p.spell(value.Seconds()) + "s"
	case []string:
		for _, item := range value {
			parts = append(parts, p.spell(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case fields:
		for _, f := range value {
			parts = append(parts, p.spellField(f))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case limit:
		for _, s := range value[1:] {
			parts = append(parts, p.spell(s.after)+": "+p.spell(s.value))
		}
		if parts == nil {
			return p.spell(value[0].value)
		}
		return fmt.Sprintf("{start: %s, after: {%s}, by: %s}", p.spell(value[0].value), strings.Join(parts, ", "), p.clock)
	default:
		return fmt.Sprint(value)
	}
}

package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/mustermm/muster/internal/wire"
)

// reportFlags are those of a command that shows one reply of the admin API.
type reportFlags struct {
	adminFlags
	JSON bool `env:"-" help:"Print the API's reply as one line of JSON."`
}

func (f reportFlags) show(out io.Writer, reply proto.Message, describe func(*sheet)) error {
	if f.JSON {
		return writeMessage(out, reply)
	}
	var text bytes.Buffer
	s := &sheet{tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)}
	describe(s)
	_ = s.w.Flush() // a buffer cannot fail
	_, err := text.WriteTo(out)
	return err
}

// sheet lays out lines and tables for a terminal. Everything on it passes through printable.
type sheet struct{ w *tabwriter.Writer }

func (s *sheet) line(format string, args ...any) {
	fmt.Fprintln(s.w, printable(fmt.Sprintf(format, args...), ""))
}

// table starts a table below what came before.
func (s *sheet) table(headings ...any) {
	s.line("")
	s.row(headings...)
}

func (s *sheet) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = cmp.Or(printable(fmt.Sprint(cell), ""), "-")
	}
	fmt.Fprintln(s.w, strings.Join(texts, "\t"))
}

// field is a row that is left out when it has no value.
func (s *sheet) field(name, value string) {
	if value != "" {
		s.row(name, value)
	}
}

// printable writes whatever a terminal would obey or hide, such as escapes and bidi controls, as \uXXXX,
// except for the characters to keep. JSON stays JSON, with the same meaning.
func printable(text, keep string) string {
	hidden := func(r rune) bool { return !unicode.IsGraphic(r) && !strings.ContainsRune(keep, r) }
	if !strings.ContainsFunc(text, hidden) {
		return text
	}
	var shown strings.Builder
	for _, r := range text {
		if !hidden(r) {
			shown.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&shown, `\u%04x`, unit)
		}
	}
	return shown.String()
}

func writeMessage(out io.Writer, message proto.Message) error {
	data, err := protojson.Marshal(message)
	if err != nil {
		return err
	}
	// Encoding it again takes out the spaces that protojson adds at random.
	return writeJSONLine(out, json.RawMessage(data))
}

func writeJSONLine(out io.Writer, value any) error {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(out, printable(line.String(), "\n"))
	return err
}

// fromWords finds the value that a flag names, as no-show or REASON_NO_SHOW.
func fromWords[E interface {
	~int32
	wire.Enum
}](flag, text string) (E, error) {
	var known []string
	values := E(0).Descriptor().Values()
	for i := 1; i < values.Len(); i++ {
		value := E(values.Get(i).Number())
		name := strings.ReplaceAll(wire.Words(value), " ", "-")
		if known = append(known, name); text == name || text == fmt.Sprint(value) {
			return value, nil
		}
	}
	return 0, fmt.Errorf("%s: %q is not one of %s", flag, text, strings.Join(known, ", "))
}

// timeSpan shows seconds as 0.2s, 12.5s or 3m20s.
func timeSpan(seconds float64) string {
	if seconds < 60 {
		return fmt.Sprintf("%.1fs", seconds)
	}
	return (time.Duration(seconds) * time.Second).String()
}

// joinSet joins the parts that are not empty.
func joinSet(separator string, parts ...string) (joined string) {
	for _, part := range parts {
		if joined != "" && part != "" {
			joined += separator
		}
		joined += part
	}
	return joined
}

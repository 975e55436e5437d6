// Package flexmatch translates an Amazon GameLift FlexMatch rule set into a Muster configuration that
// allows the same matches. What it cannot carry over is an error.
package flexmatch

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/mustermm/muster/internal/config"
	"github.com/mustermm/muster/internal/wire"
)

// MaxBytes is the largest rule set that is read.
const MaxBytes = 256 << 10

// Options are what a rule set leaves unsaid.
type Options struct {
	// Mode names the mode. Without it the rule set's own name does, and without that Fallback.
	Mode, Fallback string
	// Regions are those that tickets report latency to.
	Regions []string
}

// Error is something in a rule set that is wrong, or that Muster cannot say.
type Error struct {
	Line int
	// Subject is the part of the rule set, such as `rule "FairTeams"`.
	Subject, Message string
}

func (e *Error) Error() string {
	return fmt.Sprintf("line %d: %s: %s", e.Line, e.Subject, e.Message)
}

// Import reads a rule set, and gives a commented configuration that package config accepts. A problem
// in the rule set is an *Error.
func Import(from io.Reader, options Options) ([]byte, error) {
	for i, name := range append([]string{cmp.Or(options.Mode, "unset")}, options.Regions...) {
		if err := wire.CheckID("the name of a mode or region", name); err != nil {
			return nil, err
		}
		if i > wire.MaxRegions || i > 0 && slices.Index(options.Regions, name) != i-1 {
			return nil, fmt.Errorf("name up to %d regions, each once", wire.MaxRegions)
		}
	}
	root, err := readDocument(from)
	if err != nil {
		return nil, err
	}
	var t translator
	if t.readRuleSet(root); t.problem == nil {
		t.translateRules()
	}
	if t.problem != nil {
		return nil, t.problem
	}
	out := t.write(options)
	text := []byte(strings.Join(out.lines, "\n") + "\n")
	// Muster's own checks, such as that limits only loosen, are reported against the source.
	if _, err := config.Parse(text); err != nil {
		if refusal, ok := errors.AsType[*config.Error](err); ok {
			return nil, out.sources[min(refusal.Line, len(out.sources))-1].errorf("Muster cannot carry this over: %s", refusal.Message)
		}
		return nil, err
	}
	return text, nil
}

// translator holds a rule set and what becomes of it. It keeps the first problem; after one, its methods
// give harmless values.
type translator struct {
	problem *Error
	ruleSet
	mode
}

func (t *translator) fail(n *node, format string, args ...any) {
	if t.problem == nil {
		t.problem = n.errorf(format, args...)
	}
}

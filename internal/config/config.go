// Package config reads the YAML file that defines regions and game modes.
package config

import (
	"crypto"
	_ "embed"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/mustermm/muster/coordinator/fleet/remote"
	"github.com/mustermm/muster/coordinator/match"
)

// MaxBytes is the largest configuration. It travels in one NATS message.
const MaxBytes = 512 << 10

// Builtin is the configuration that applies when none is given.
//
//go:embed builtin.yaml
var Builtin []byte

// Config is a checked configuration.
type Config struct {
	// Text is what was parsed.
	Text    []byte
	Regions []string
	Modes   map[string]*Mode
	// Allocators are the sources of servers that the file defines. TransitAllocator names that of transit halls.
	Allocators       map[string]remote.Spec
	TransitAllocator string
	// RejoinKeys verify the proofs of the studio's login service.
	RejoinKeys []crypto.PublicKey
}

// Mode is one game mode. The schema describes each setting.
type Mode struct {
	Name  string
	Rules *match.Mode

	TicketTTL      time.Duration
	ArrivalTimeout time.Duration
	LoadTimeout    time.Duration
	StartTimeout   time.Duration
	ReserveTimeout time.Duration
	MaxRequeues    int
	MaxTickets     int
	Bands          []int

	// Allocator is empty for the registered servers.
	Allocator string
	// ReadyCheck is zero when players are not asked.
	ReadyCheck, Cooldown time.Duration
	// AutoBackfill fills the empty seats of a running match without being asked.
	AutoBackfill bool
}

// Error is a mistake in a configuration.
type Error struct {
	File string // set by Load
	Line int
	// Path is the setting, such as modes.duel.spread.
	Path          string
	Message, Hint string
}

func (e *Error) Error() string {
	text := fmt.Sprintf("line %d: ", e.Line)
	if e.File != "" {
		text = e.File + ": " + text
	}
	if e.Path != "" {
		text += e.Path + ": "
	}
	return text + e.Message + "\n  hint: " + e.Hint
}

// Parse reads and checks a configuration. A mistake in it is an *Error.
func Parse(text []byte) (*Config, error) { return parse("", text) }

// Load is Parse for a file.
func Load(path string) (*Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, MaxBytes+1))
	if err != nil {
		return nil, err
	}
	return parse(path, text)
}

func parse(file string, text []byte) (*Config, error) {
	root, problem := readTree(text)
	if problem == nil {
		problem = conform(root, fileSchema)
	}
	if problem == nil {
		var r reader
		c := r.config(root)
		if problem = r.problem; problem == nil {
			c.Text = text
			return c, nil
		}
	}
	problem.File = file
	return nil, problem
}

// ModeNames lists the modes in alphabetical order.
func (c *Config) ModeNames() []string { return slices.Sorted(maps.Keys(c.Modes)) }

// Bind supplies the rules that modes name under `custom`, and fails if one is missing. Call it before
// the modes are used.
func (c *Config) Bind(plugins map[string]match.Rule) error {
	for _, name := range c.ModeNames() {
		named := c.Modes[name].Rules.Plugins
		for i := range named {
			if named[i].Rule = plugins[named[i].Name]; named[i].Rule == nil {
				return fmt.Errorf("mode %q names the custom rule %q, which this program does not supply", name, named[i].Name)
			}
		}
	}
	return nil
}

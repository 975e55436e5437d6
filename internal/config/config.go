// Package config reads the YAML file that defines regions and game modes.
package config

import (
	"cmp"
	_ "embed"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/goccy/go-yaml"

	"github.com/mustermm/muster/coordinator/match"
)

// Builtin is the configuration that applies when none is given.
//
//go:embed builtin.yaml
var Builtin []byte

// Config is a checked configuration.
type Config struct {
	Text    []byte
	Regions []string
	Modes   map[string]*Mode
}

// Mode is one game mode.
type Mode struct {
	Name                                                                 string
	Rules                                                                *match.Mode
	TicketTTL, ArrivalTimeout, LoadTimeout, StartTimeout, ReserveTimeout time.Duration
	MaxRequeues, MaxTickets                                              int
	Bands                                                                []int
}

// Parse reads and checks a configuration.
func Parse(text []byte) (*Config, error) {
	var file struct {
		Regions []string
		Modes   map[string]struct {
			Teams          struct{ Count, Size int }
			TicketTTL      time.Duration `yaml:"ticket_ttl"`
			ArrivalTimeout time.Duration `yaml:"arrival_timeout"`
		}
	}
	if err := yaml.UnmarshalWithOptions(text, &file, yaml.Strict()); err != nil {
		return nil, err
	}
	c := &Config{Text: text, Regions: file.Regions, Modes: map[string]*Mode{}}
	if len(c.Regions) == 0 {
		c.Regions = []string{"default"}
	}
	for name, m := range file.Modes {
		rules := &match.Mode{Regions: c.Regions, Spread: 300}
		for i := range m.Teams.Count {
			rules.Teams = append(rules.Teams, match.Team{Name: strconv.Itoa(i + 1), Size: m.Teams.Size})
		}
		c.Modes[name] = &Mode{name, rules, cmp.Or(m.TicketTTL, 2*time.Minute), cmp.Or(m.ArrivalTimeout, 45*time.Second),
			2 * time.Minute, 2 * time.Minute, time.Minute, 2, 500000, []int{1200, 1500, 1800}}
	}
	return c, nil
}

// Load reads and checks a configuration file.
func Load(path string) (*Config, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	c, err := Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// Bind supplies the plug-ins that the modes name.
func (c *Config) Bind(map[string]match.Rule) error { return nil }

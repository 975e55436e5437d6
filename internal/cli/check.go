package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/mustermm/muster/internal/config"
)

type checkCmd struct {
	File   string `arg:"" optional:"" help:"The configuration to check."`
	Schema bool   `help:"Print the JSON Schema of a configuration instead."`
}

func (c *checkCmd) Run(out io.Writer) error {
	if c.Schema == (c.File != "") {
		return errors.New("give either a configuration file or --schema")
	}
	if c.Schema {
		schema, err := config.Schema()
		if err == nil {
			_, err = out.Write(schema)
		}
		return err
	}
	cfg, err := config.Load(c.File)
	if err != nil {
		return err
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s is valid. Regions: %s\n", c.File, strings.Join(cfg.Regions, ", "))
	for _, name := range cfg.ModeNames() {
		rules := cfg.Modes[name].Rules
		fmt.Fprintf(&text, "  %s: players %d, teams %d, rules %d, target wait %v\n",
			name, rules.MaxPlayers(), len(rules.Teams), len(rules.Constraints)+len(rules.Plugins), rules.TargetWait)
	}
	_, err = io.WriteString(out, text.String())
	return err
}

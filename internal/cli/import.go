package cli

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/mustermm/muster/internal/flexmatch"
)

type importCommands struct {
	Import struct {
		Flexmatch importFlexmatchCmd `cmd:"" help:"Print a configuration that means the same as an Amazon GameLift FlexMatch rule set."`
	} `cmd:"" help:"Translate another matchmaker's rules."`
}

type importFlexmatchCmd struct {
	File    string   `arg:"" help:"The rule set, or - for standard input."`
	Mode    string   `help:"The mode's name. The default is the rule set's name, or else the file's."`
	Regions []string `placeholder:"NAME" help:"The regions that tickets report latency to."`
}

func (c *importFlexmatchCmd) Run(out io.Writer) error {
	file, options := os.Stdin, flexmatch.Options{Mode: c.Mode, Regions: c.Regions}
	if c.File != "-" {
		var err error
		if file, err = os.Open(c.File); err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		options.Fallback = strings.TrimSuffix(filepath.Base(c.File), filepath.Ext(c.File))
	}
	text, err := flexmatch.Import(file, options)
	if err != nil {
		return fmt.Errorf("%s: %w", file.Name(), err)
	}
	_, err = out.Write(text)
	return err
}

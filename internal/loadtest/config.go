package loadtest

import (
	"github.com/goccy/go-yaml"

	"github.com/mustermm/muster/internal/config"
)

// OwnConfig is the built-in configuration, with what a run's options need of its mode.
func OwnConfig(opts *Options) (*config.Config, error) {
	var file map[string]map[string]map[string]any
	if err := yaml.Unmarshal(config.Builtin, &file); err != nil {
		return nil, err
	}
	if mode := file["modes"][opts.Mode]; mode != nil {
		if opts.Faults.NoShows > 0 { // Each is waited for in full.
			mode["arrival_timeout"], mode["load_timeout"] = "5s", "5s"
		}
		if opts.Faults.Declines+opts.Faults.Silent > 0 {
			mode["ready_check"] = map[string]any{"timeout": "2s"}
		}
		if opts.Faults.Leavers > 0 {
			mode["backfill"] = map[string]any{}
		}
		if opts.Rollout || opts.Waiting > 0 {
			mode["ticket_ttl"] = "1h"
		}
	}
	text, err := yaml.Marshal(file)
	if err != nil {
		return nil, err
	}
	return config.Parse(text)
}

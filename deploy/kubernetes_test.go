package deploy

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mustermm/muster/internal/access"
	"github.com/mustermm/muster/internal/config"
)

const chart = "helm/muster"

type container struct {
	Name          string
	Args          []string
	RestartPolicy string `yaml:"restartPolicy"`
	Env           []struct{ Name string }
	Mounts        []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
	Lifecycle struct {
		PreStop struct {
			Exec  struct{ Command []string }
			Sleep struct{ Seconds int }
		} `yaml:"preStop"`
	}
}

type pod struct {
	Spec struct {
		Grace      int         `yaml:"terminationGracePeriodSeconds"`
		Init       []container `yaml:"initContainers"`
		Containers []container
	}
}

// volumeOf names the volume that holds a path.
func (c container) volumeOf(path string) string {
	for _, mount := range c.Mounts {
		if strings.HasPrefix(path+"/", mount.Path+"/") {
			return mount.Name
		}
	}
	return ""
}

func (c container) check(t *testing.T) {
	t.Helper()
	var variables string
	for _, variable := range c.Env {
		variables += variable.Name + " "
	}
	parses(t, c.Args, variables)
	for _, arg := range c.Args {
		if _, path, _ := strings.Cut(arg, "="); filepath.IsAbs(path) && c.volumeOf(path) == "" {
			t.Errorf("%s: no volume holds %s", c.Name, path)
		}
	}
}

func flagValue(t *testing.T, args []string, flag string) string {
	t.Helper()
	for _, arg := range args {
		if value, ok := strings.CutPrefix(arg, flag+"="); ok {
			return value
		}
	}
	t.Fatalf("no %s in %q", flag, args)
	return ""
}

func TestChartRenders(t *testing.T) {
	t.Parallel()
	modes := filepath.Join(t.TempDir(), "modes.yaml")
	must(t, os.WriteFile(modes, config.Builtin, 0o600))
	for name, c := range map[string]struct {
		values []string
		kinds  string
	}{
		"by default": {kinds: "Deployment PodDisruptionBudget Service ServiceAccount"},
		"with every option": {
			values: []string{
				"--set-file=config=" + modes, "--set=nats.caSecret=ca,nats.certSecret=cert,filesSecret=files",
				"--set=agonesNamespaces={games},extraArgs={--ack-wait=20s},nats.urls={tls://a:4222,tls://b:4222}",
			},
			kinds: "ConfigMap Deployment PodDisruptionBudget Role RoleBinding Service ServiceAccount",
		},
	} {
		t.Run(name, func(t *testing.T) {
			output(t, tool(t, "helm", append([]string{"lint", "--strict", chart}, c.values...)...))
			rendered := output(t, tool(t, "helm", append([]string{"template", "muster", chart}, c.values...)...))
			var kinds []string
			for document := range strings.SplitSeq(strings.TrimPrefix(rendered, "---\n"), "\n---\n") {
				object := decode[struct {
					Kind string
					Data map[string]string
					Spec struct{ Template pod }
				}](t, document)
				kinds = append(kinds, object.Kind)
				if object.Kind == "Deployment" {
					object.Spec.Template.Spec.Containers[0].check(t)
				}
				if object.Kind == "ConfigMap" && object.Data["muster.yaml"] != read(t, modes) {
					t.Errorf("the configuration became %q", object.Data)
				}
			}
			if slices.Sort(kinds); strings.Join(kinds, " ") != c.kinds {
				t.Errorf("it made %q", kinds)
			}
		})
	}
}

func fleetPod(t *testing.T) (p pod, issuer, agent, game container) {
	p = decode[struct {
		Spec struct {
			Template struct{ Spec struct{ Template pod } }
		}
	}](t, read(t, "agones/fleet.yaml")).Spec.Template.Spec.Template
	return p, p.Spec.Init[0], p.Spec.Init[1], p.Spec.Containers[0]
}

func TestFleetsPodGetsCredentialsForItsOwnNameOnly(t *testing.T) {
	t.Parallel()
	_, issuer, agent, game := fleetPod(t)
	issuer.check(t)
	agent.check(t)
	signingKey, creds := flagValue(t, issuer.Args, "--signing-key"), flagValue(t, agent.Args, "--nats-creds")
	for _, mount := range slices.Concat(agent.Mounts, game.Mounts) {
		if mount.Name == issuer.volumeOf(signingKey) || issuer.RestartPolicy != "" {
			t.Error("the signing key is in a container that runs beside the game")
		}
	}

	keys, shared := t.TempDir(), t.TempDir()
	must(t, access.Init(keys, access.Server{}))
	inPod := strings.NewReplacer(filepath.Dir(signingKey), keys, filepath.Dir(creds), shared, "$(POD_NAME)", "arena-x7k2p-9qzfw")
	cmd := built(t, "muster")
	for _, arg := range issuer.Args {
		cmd.Args = append(cmd.Args, inPod.Replace(arg))
	}
	output(t, cmd)
	if id, err := access.AgentID(inPod.Replace(creds), ""); id != "arena-x7k2p-9qzfw" || agent.volumeOf(creds) != issuer.volumeOf(creds) {
		t.Errorf("the agent would be %q: %v", id, err)
	}
}

func TestFleetsCloseEndsBeforeTheGameIsStopped(t *testing.T) {
	t.Parallel()
	p, _, agent, game := fleetPod(t)
	hook := agent.Lifecycle.PreStop.Exec.Command[1:]
	parses(t, hook, "")
	deadline, err := time.ParseDuration(flagValue(t, hook, "--deadline"))
	must(t, err)
	if held := game.Lifecycle.PreStop.Sleep.Seconds; agent.RestartPolicy != "Always" || float64(held) <= deadline.Seconds() || p.Spec.Grace <= held {
		t.Errorf("the close takes %s, the game is stopped after %d s and the pod killed after %d s", deadline, held, p.Spec.Grace)
	}
}

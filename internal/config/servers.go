package config

import (
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mustermm/muster/coordinator/fleet/remote"
)

const (
	maxAllocators = 64
	maxRejoinKeys = 8
)

func allocatorsSchema() *schema {
	text := func(about string) *schema { return &schema{Type: "string", Description: about} }
	endpoint := object("", properties{
		"url":        text("Whom to ask."),
		"ca_file":    text("Root certificates, in the coordinators' secrets folder."),
		"cert_file":  text("A client certificate, in the secrets folder."),
		"key_file":   text("The client certificate's key, in the secrets folder."),
		"token_file": text("A bearer token for the Kubernetes API, in the secrets folder."),
	}, "url")
	return sized(named("Sources of servers, by name.", object("Give agones or webhook.", properties{
		"agones": object("Allocate Agones GameServers.", properties{
			"api":         choice("The Kubernetes API, or the allocator service.", []string{remote.KubernetesAPI, remote.AllocatorService}),
			"namespace":   name("The default is default."),
			"selectors":   list("Sets of labels, in order of preference.", &schema{Type: "object", PropertyNames: text(""), AdditionalProperties: text("")}),
			"mode_label":  text("A label that must equal the match's mode."),
			"build_label": text("A label that must equal the match's build."),
		}, "api", "selectors"),
		"webhook": object("Ask any other host.", properties{
			"secret_file": text("The signing key, in the secrets folder."),
			"allow_http":  {Type: "boolean", Description: "Permit plain HTTP off loopback, where replies can be forged."},
		}, "secret_file"),
		"regions":         named("An endpoint for each region that it serves.", endpoint),
		"request_timeout": duration("For one request. The default is 5s."),
		"attempts":        integer("How often a request that fails is sent. The default is 3.", 1, remote.MaxAttempts),
		"concurrency":     integer("Matches that may wait for it on one coordinator. The default is 256.", 1, remote.MaxConcurrency),
	}, "regions")), 0, maxAllocators)
}

func (r *reader) allocators(all *node, regions []string) map[string]remote.Spec {
	specs := map[string]remote.Spec{}
	for _, n := range all.all() {
		spec := remote.Spec{
			Regions: map[string]remote.Endpoint{}, RequestTimeout: r.duration(n.get("request_timeout"), 0, 10*time.Millisecond),
			Attempts: n.get("attempts").intOr(0), Concurrency: n.get("concurrency").intOr(0), Agones: agonesSpec(n.get("agones")),
		}
		if hook := n.get("webhook"); hook != nil {
			spec.Webhook = &remote.WebhookSpec{SecretFile: hook.get("secret_file").text(), AllowHTTP: hook.get("allow_http").isTrue()}
		}
		for _, e := range n.get("regions").all() {
			if !slices.Contains(regions, e.key) {
				r.fail(e, suggest(e.key, regions), "is not a region")
			}
			spec.Regions[e.key] = remote.Endpoint{
				URL: e.get("url").text(), CAFile: e.get("ca_file").text(), CertFile: e.get("cert_file").text(),
				KeyFile: e.get("key_file").text(), TokenFile: e.get("token_file").text(),
			}
		}
		if err := spec.Check(); err != nil {
			r.fail(n, "docs/servers.md has an example of each kind", "%v", err)
		}
		specs[n.key] = spec
	}
	return specs
}

func agonesSpec(n *node) *remote.AgonesSpec {
	if n == nil {
		return nil
	}
	spec := &remote.AgonesSpec{
		API: n.get("api").text(), Namespace: n.get("namespace").text(),
		ModeLabel: n.get("mode_label").text(), BuildLabel: n.get("build_label").text(),
	}
	for _, selector := range n.get("selectors").all() {
		labels := map[string]string{}
		for _, label := range selector.all() {
			labels[label.key] = label.text()
		}
		spec.Selectors = append(spec.Selectors, labels)
	}
	return spec
}

// allocatorName reads a name that the file need not define, since a Go studio can supply its own.
// A near miss of one that it does define is taken for a slip.
func (r *reader) allocatorName(n *node, defined map[string]remote.Spec) string {
	names := append(slices.Sorted(maps.Keys(defined)), remote.Registered)
	if hint := suggest(n.text(), names); n != nil && !slices.Contains(names, n.text()) && strings.HasPrefix(hint, "did you mean") {
		r.fail(n, hint, "there is no allocator %q", n.text())
	}
	return n.text()
}

func (r *reader) rejoinKeys(n *node) (keys []crypto.PublicKey) {
	const hint = "paste the output of `openssl pkey -pubout` as a block, after a |"
	for _, item := range n.all() {
		block, _ := pem.Decode([]byte(item.text()))
		if block == nil || block.Type != "PUBLIC KEY" {
			r.fail(item, hint, "is not a public key in PEM form")
			continue
		}
		key, err := x509.ParsePKIXPublicKey(block.Bytes)
		if err != nil {
			r.fail(item, hint, "%v", err)
		}
		keys = append(keys, key)
	}
	return keys
}

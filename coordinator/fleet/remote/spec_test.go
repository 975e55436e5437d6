package remote_test

import (
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/mustermm/muster/coordinator/fleet/remote"
)

func TestASpecsMistakeIsNamed(t *testing.T) {
	const (
		hook    = "webhook: {secret_file: key}\n"
		kube    = "agones: {api: kubernetes, selectors: [{a: b}]}\n"
		service = "agones: {api: allocator, selectors: [{a: b}]}\n"
		regions = "regions: {eu: {url: 'https://host.invalid'}}\n"
	)
	at := func(endpoint string) string { return "regions: {eu: {" + endpoint + "}}" }
	for _, c := range []struct{ text, want string }{
		{hook + regions + "request_timeout: 2s\nattempts: 1\nconcurrency: 9", ""},
		{kube + at("url: 'https://host.invalid', token_file: eu/token, ca_file: eu/ca"), ""},
		{service + at("url: 'https://host.invalid', cert_file: c, key_file: k"), ""},
		{hook + at("url: 'http://127.0.0.1:1/hook'"), ""},
		{"webhook: {secret_file: key, allow_http: true}\n" + at("url: 'http://host.invalid'"), ""},
		{regions, "agones, webhook: give exactly one"},
		{hook + kube + regions, "agones, webhook: give exactly one"},
		{hook, "regions:"},
		{hook + regions + "request_timeout: -1s", "request_timeout:"},
		{hook + regions + "attempts: 11", "attempts:"},
		{hook + regions + "concurrency: -1", "concurrency:"},
		{"webhook: {allow_http: true}\n" + regions, "webhook.secret_file:"},
		{"webhook: {secret_file: ../key}\n" + regions, "webhook.secret_file:"},
		{kube + at("url: 'https://host.invalid', token_file: /token"), "regions.eu.token_file:"},
		{hook + at("url: 'https://host.invalid', token_file: token"), "regions.eu.token_file:"},
		{hook + at("url: host.invalid"), "regions.eu.url:"},
		{hook + at("url: 'http://host.invalid'"), "regions.eu.url: must be https"},
		{hook + at("url: 'https://me:hunter2@host.invalid'"), "regions.eu.url:"},
		{hook + at("url: 'https://host.invalid?key=hunter2'"), "regions.eu.url:"},
		{hook + at("url: 'https://host.invalid', cert_file: c"), "regions.eu.cert_file:"},
		{service + regions, "regions.eu.cert_file:"},
		{"agones: {api: grpc}\n" + regions, "agones.api:"},
		{"agones: {api: kubernetes, namespace: a/../b}\n" + regions, "agones.namespace:"},
		{"agones: {api: kubernetes}\n" + regions, "agones.selectors:"},
		{"agones: {api: kubernetes, selectors: [{}]}\n" + regions, "agones.selectors:"},
	} {
		var spec remote.Spec
		if err := yaml.UnmarshalWithOptions([]byte(c.text), &spec, yaml.Strict()); err != nil {
			t.Fatal(err)
		}
		err := spec.Check()
		if (err == nil) != (c.want == "") || err != nil && (!strings.HasPrefix(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%s\ngot %v, want %q", c.text, err, c.want)
		}
	}
}

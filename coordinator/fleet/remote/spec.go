package remote

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/mustermm/muster/internal/wire"
)

// Registered is the name of the built-in allocator, which uses the servers that have registered.
const Registered = "registered"

// The two ways to ask Agones.
const (
	KubernetesAPI    = "kubernetes"
	AllocatorService = "allocator"
)

// The limits on a Spec.
const (
	MaxAttempts    = 10
	MaxConcurrency = 10_000
	maxSelectors   = 16
)

// Spec is one entry of the configuration's `allocators`. It names the files that hold secrets, and holds none.
type Spec struct {
	// Exactly one of Agones and Webhook is set.
	Agones  *AgonesSpec  `yaml:"agones,omitempty"`
	Webhook *WebhookSpec `yaml:"webhook,omitempty"`
	// Regions says whom to ask in each region. The allocator has no room in any other.
	Regions map[string]Endpoint `yaml:"regions"`

	// RequestTimeout limits one request. The default is 5 s.
	RequestTimeout time.Duration `yaml:"request_timeout,omitempty"`
	// Attempts is how often a request that fails is sent. The default is 3.
	Attempts int `yaml:"attempts,omitempty"`
	// Concurrency is how many matches may wait for this allocator on one coordinator. The default is 256.
	Concurrency int `yaml:"concurrency,omitempty"`
}

// AgonesSpec says which GameServers to allocate.
type AgonesSpec struct {
	// API is KubernetesAPI or AllocatorService.
	API string `yaml:"api"`
	// Namespace is "default" if empty.
	Namespace string `yaml:"namespace,omitempty"`
	// Selectors are sets of labels, in order of preference.
	Selectors []map[string]string `yaml:"selectors"`
	// ModeLabel and BuildLabel, if set, are labels that must equal the match's mode and build.
	ModeLabel  string `yaml:"mode_label,omitempty"`
	BuildLabel string `yaml:"build_label,omitempty"`
}

// WebhookSpec says how to sign requests to a webhook.
type WebhookSpec struct {
	// SecretFile holds the signing key.
	SecretFile string `yaml:"secret_file"`
	// AllowHTTP permits plain HTTP off loopback, where replies can be forged.
	AllowHTTP bool `yaml:"allow_http,omitempty"`
}

// Endpoint is whom to ask in one region. Its files are inside the coordinators' Secrets.
type Endpoint struct {
	URL string `yaml:"url"`
	// CAFile replaces the system's root certificates.
	CAFile string `yaml:"ca_file,omitempty"`
	// CertFile and KeyFile are a client certificate.
	CertFile string `yaml:"cert_file,omitempty"`
	KeyFile  string `yaml:"key_file,omitempty"`
	// TokenFile holds a bearer token, for the Kubernetes API.
	TokenFile string `yaml:"token_file,omitempty"`
}

// Check reports the first mistake, starting with the field's path. It reads no file.
func (s Spec) Check() error {
	switch {
	case (s.Agones == nil) == (s.Webhook == nil):
		return errors.New("agones, webhook: give exactly one")
	case len(s.Regions) == 0:
		return errors.New("regions: give an endpoint for at least one")
	case s.RequestTimeout != 0 && (s.RequestTimeout < 10*time.Millisecond || s.RequestTimeout > 5*time.Minute):
		return fmt.Errorf("request_timeout: must be between 10ms and 5m, not %s", s.RequestTimeout)
	case s.Attempts < 0 || s.Attempts > MaxAttempts:
		return fmt.Errorf("attempts: must be between 1 and %d, not %d", MaxAttempts, s.Attempts)
	case s.Concurrency < 0 || s.Concurrency > MaxConcurrency:
		return fmt.Errorf("concurrency: must be between 1 and %d, not %d", MaxConcurrency, s.Concurrency)
	case s.Webhook != nil && s.Webhook.SecretFile == "":
		return errors.New("webhook.secret_file: must not be empty")
	}
	if s.Agones != nil {
		if err := s.Agones.check(); err != nil {
			return fmt.Errorf("agones.%w", err)
		}
	}
	for _, region := range slices.Sorted(maps.Keys(s.Regions)) {
		if err := s.checkEndpoint(s.Regions[region]); err != nil {
			return fmt.Errorf("regions.%s.%w", region, err)
		}
	}
	return s.eachFile(func(name string) error {
		if !filepath.IsLocal(name) {
			return fmt.Errorf("%q must be a relative path inside the secrets folder", name)
		}
		return nil
	})
}

// CheckFiles reports the first file that the Spec names and that cannot be read.
func (s Spec) CheckFiles(secrets Secrets) error {
	return s.eachFile(func(name string) error {
		_, err := secrets.Read(name)
		return err
	})
}

func (s Spec) eachFile(check func(name string) error) error {
	files := map[string]string{}
	if s.Webhook != nil {
		files["webhook.secret_file"] = s.Webhook.SecretFile
	}
	for region, e := range s.Regions {
		at := "regions." + region
		files[at+".ca_file"], files[at+".token_file"] = e.CAFile, e.TokenFile
		files[at+".cert_file"], files[at+".key_file"] = e.CertFile, e.KeyFile
	}
	for _, field := range slices.Sorted(maps.Keys(files)) {
		if files[field] == "" {
			continue
		}
		if err := check(files[field]); err != nil {
			return fmt.Errorf("%s: %w", field, err)
		}
	}
	return nil
}

var namespacePattern = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)

func (a *AgonesSpec) check() error {
	switch {
	case a.API != KubernetesAPI && a.API != AllocatorService:
		return fmt.Errorf("api: must be %s or %s, not %q", KubernetesAPI, AllocatorService, a.API)
	case a.Namespace != "" && !namespacePattern.MatchString(a.Namespace):
		return fmt.Errorf("namespace: %q is not the name of a Kubernetes namespace", a.Namespace)
	case len(a.Selectors) == 0 || len(a.Selectors) > maxSelectors:
		return fmt.Errorf("selectors: give 1 to %d, such as [{agones.dev/fleet: arena}]", maxSelectors)
	case slices.ContainsFunc(a.Selectors, func(labels map[string]string) bool { return len(labels) == 0 }):
		return errors.New("selectors: one has no labels, and would take any server in the namespace")
	}
	return nil
}

// checkEndpoint never repeats the URL, in case someone put a password in it.
func (s Spec) checkEndpoint(e Endpoint) error {
	api := cmp.Or(s.Agones, &AgonesSpec{}).API
	u, err := url.Parse(e.URL)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http":
		return errors.New("url: must look like https://host/path")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return errors.New("url: must have no user, query or fragment, since the configuration is not secret")
	case u.Scheme == "http" && (e.CAFile != "" || e.CertFile != ""):
		return errors.New("url: must be https to use certificates")
	case u.Scheme == "http" && !wire.Loopback(u.Hostname()) && (s.Webhook == nil || !s.Webhook.AllowHTTP):
		return errors.New("url: must be https off loopback")
	case (e.CertFile == "") != (e.KeyFile == ""):
		return errors.New("cert_file: goes together with key_file")
	case api == AllocatorService && e.CertFile == "":
		return errors.New("cert_file: the allocator service needs a client certificate")
	case api != KubernetesAPI && e.TokenFile != "":
		return errors.New("token_file: is only for the Kubernetes API")
	}
	return nil
}

// Package agones allocates GameServers, through the Kubernetes API or Agones' allocator service.
package agones

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"

	"github.com/mustermm/muster/coordinator/fleet"
	"github.com/mustermm/muster/coordinator/fleet/remote"
	sidecar "github.com/mustermm/muster/internal/agones"
)

// Provider is a remote.Provider. A server's agent must register under its GameServer's name.
type Provider struct {
	spec      remote.AgonesSpec
	namespace string
	client    *remote.Client
}

// New makes a Provider from a checked spec.
func New(spec remote.AgonesSpec, client *remote.Client) *Provider {
	return &Provider{spec: spec, namespace: cmp.Or(spec.Namespace, "default"), client: client}
}

// selector is the same in both APIs, but for the spelling of its state. No state means Ready.
type selector struct {
	Labels map[string]string `json:"matchLabels"`
	State  string            `json:"gameServerState,omitempty"`
}

type object = map[string]any

// Allocate implements remote.Provider. Agones has no idempotency key, but it tries selectors in order:
// the first finds the server that an earlier request labelled with this match.
func (p *Provider) Allocate(ctx context.Context, req remote.Request) (string, error) {
	selectors := []selector{p.holding(req.Match)}
	for _, labels := range p.spec.Selectors {
		labels = maps.Clone(labels)
		if p.spec.ModeLabel != "" && req.Mode != "" {
			labels[p.spec.ModeLabel] = req.Mode
		}
		if p.spec.BuildLabel != "" && req.Build != "" {
			labels[p.spec.BuildLabel] = req.Build
		}
		selectors = append(selectors, selector{Labels: labels})
	}
	return p.label(ctx, req.Region, selectors, req.Match)
}

// Release implements remote.Provider. An allocation cannot be undone, so this labels the server as
// released, and its sidecar shuts it down unless it is in use. No right to delete is needed.
func (p *Provider) Release(ctx context.Context, req remote.Request, _ string) error {
	_, err := p.label(ctx, req.Region, []selector{p.holding(req.Match)}, sidecar.Released)
	if errors.Is(err, fleet.ErrNoServer) {
		return nil
	}
	return err
}

func (p *Provider) holding(match string) selector {
	state := "Allocated"
	if p.spec.API == remote.AllocatorService {
		state = "ALLOCATED"
	}
	return selector{Labels: map[string]string{sidecar.MatchLabel: match}, State: state}
}

// label allocates the first server that the selectors find, and sets its match label.
func (p *Provider) label(ctx context.Context, region string, selectors []selector, value string) (string, error) {
	patch := object{"labels": object{sidecar.MatchLabel: value}}
	if p.spec.API == remote.AllocatorService {
		return p.askService(ctx, region, selectors, patch)
	}
	return p.askKubernetes(ctx, region, selectors, patch)
}

func (p *Provider) askKubernetes(ctx context.Context, region string, selectors []selector, patch object) (string, error) {
	var reply struct {
		Status struct{ State, GameServerName string }
	}
	err := p.post(ctx, region, "/apis/allocation.agones.dev/v1/namespaces/"+p.namespace+"/gameserverallocations", object{
		"apiVersion": "allocation.agones.dev/v1", "kind": "GameServerAllocation",
		"spec": object{"selectors": selectors, "metadata": patch},
	}, &reply)
	// The status is 201 whatever the state. A 429 here is throttling, not a full fleet.
	switch {
	case err != nil:
		return "", err
	case reply.Status.State == "Allocated":
		return reply.Status.GameServerName, nil
	case reply.Status.State == "UnAllocated":
		return "", fleet.ErrNoServer
	}
	return "", fmt.Errorf("the allocation's state is %.40q", reply.Status.State)
}

func (p *Provider) askService(ctx context.Context, region string, selectors []selector, patch object) (string, error) {
	var reply struct{ GameServerName string }
	err := p.post(ctx, region, "/gameserverallocation", object{
		"namespace": p.namespace, "gameServerSelectors": selectors, "metadata": patch,
	}, &reply)
	if remote.HasStatus(err, http.StatusTooManyRequests) {
		return "", fleet.ErrNoServer
	}
	return reply.GameServerName, err
}

func (p *Provider) post(ctx context.Context, region, path string, request object, reply any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	return p.client.Post(ctx, region, path, nil, body, reply)
}

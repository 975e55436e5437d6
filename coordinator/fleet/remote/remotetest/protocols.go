package remotetest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"time"

	"github.com/mustermm/muster/coordinator/fleet/remote/webhook"
)

const matchLabel, released = "muster/match", "released"

type selector struct {
	MatchLabels     map[string]string `json:"matchLabels"`
	GameServerState string            `json:"gameServerState"`
}

type patch struct {
	Labels map[string]string `json:"labels"`
}

// decode is stricter than Agones, which would ignore a misspelt field.
func decode(body []byte, into any) bool {
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into) == nil
}

// allocate takes a server of the first selector that has one. The states are as the API spells them.
func (h *Host) allocate(selectors []selector, labels map[string]string, ready, allocated string) (name string) {
	for _, sel := range selectors {
		for _, s := range h.servers {
			suits := cmp.Or(sel.GameServerState, ready) == map[bool]string{false: ready, true: allocated}[s.allocated]
			for key, value := range sel.MatchLabels {
				suits = suits && s.labels[key] == value
			}
			if suits {
				s.allocated = true
				maps.Copy(s.labels, labels)
				return s.name
			}
		}
	}
	return ""
}

func (h *Host) kubernetes(r *http.Request, body []byte, contend bool) (int, string) {
	var req struct {
		APIVersion, Kind string
		Spec             struct {
			Selectors []selector
			Metadata  patch
		}
	}
	switch {
	case r.Header.Get("Authorization") != "Bearer "+h.secret:
		return http.StatusUnauthorized, `{"kind":"Status","message":"Unauthorized"}`
	case r.URL.Path != "/apis/allocation.agones.dev/v1/namespaces/games/gameserverallocations":
		return http.StatusNotFound, ""
	case !decode(body, &req) || req.APIVersion != "allocation.agones.dev/v1" || req.Kind != "GameServerAllocation":
		return http.StatusBadRequest, ""
	}
	state, name := "Contention", ""
	if !contend {
		state = "UnAllocated"
		if name = h.allocate(req.Spec.Selectors, req.Spec.Metadata.Labels, "Ready", "Allocated"); name != "" {
			state = "Allocated"
		}
	}
	return http.StatusCreated, fmt.Sprintf(`{"kind":"GameServerAllocation","status":{"state":%q,"gameServerName":%q,"source":"local"}}`, state, name)
}

func (h *Host) service(r *http.Request, body []byte, contend bool) (int, string) {
	var req struct {
		Namespace           string
		GameServerSelectors []selector
		Metadata            patch
	}
	switch {
	case r.URL.Path != "/gameserverallocation":
		return http.StatusNotFound, ""
	case !decode(body, &req) || req.Namespace != "games":
		return http.StatusBadRequest, ""
	case contend:
		return http.StatusConflict, `{"code":10,"message":"contention"}`
	}
	if name := h.allocate(req.GameServerSelectors, req.Metadata.Labels, "READY", "ALLOCATED"); name != "" {
		return http.StatusOK, fmt.Sprintf(`{"gameServerName":%q,"ports":[{"name":"default","port":7777}],"source":"local"}`, name)
	}
	return http.StatusTooManyRequests, `{"code":8,"message":"none is free"}`
}

func (h *Host) webhook(r *http.Request, body []byte) (int, string) {
	var call struct{ Action, MatchID, Role, Region, Mode, Build, ServerID string }
	switch {
	case webhook.Verify([]byte(h.secret), r.Header, body, time.Now()) != nil:
		return http.StatusUnauthorized, ""
	case !decode(body, &call) || r.Header.Get("Idempotency-Key") != call.Action+"-"+call.MatchID || (call.Role == "hall") != (call.Mode == ""):
		return http.StatusBadRequest, ""
	}
	holding := selector{map[string]string{matchLabel: call.MatchID}, "held"}
	if call.Action == "release" {
		h.allocate([]selector{holding}, map[string]string{matchLabel: released}, "free", "held")
		return http.StatusNoContent, ""
	}
	if name := h.allocate([]selector{holding, {}}, holding.MatchLabels, "free", "held"); name != "" {
		return http.StatusOK, fmt.Sprintf(`{"serverId":%q}`, name)
	}
	return http.StatusTooManyRequests, ""
}

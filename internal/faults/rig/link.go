package rig

import (
	"context"
	"fmt"
	"strings"
	"time"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
)

// Links are the proxies between one process and its peers.
type Links []*toxiproxy.Proxy

// link opens a proxy to an address.
func (r *Rig) link(to string) *toxiproxy.Proxy {
	address := r.address()
	proxy := toxiproxy.NewProxy(r.toxiproxy, address, address, to)
	r.check(proxy.Start())
	r.links = append(r.links, proxy)
	return proxy
}

// urls is the list that NATS clients take.
func (links Links) urls() string {
	urls := make([]string, len(links))
	for i, proxy := range links {
		urls[i] = "nats://" + proxy.Listen
	}
	return strings.Join(urls, ",")
}

// Cut drops everything in both directions, and tells neither end.
func (links Links) Cut() error { return links.poison("timeout", `{"timeout":0}`) }

// Slow delays everything by about this much in each direction.
func (links Links) Slow(delay time.Duration) error {
	return links.poison("latency", fmt.Sprintf(`{"latency":%d,"jitter":%d}`, delay.Milliseconds(), delay.Milliseconds()/2))
}

func (links Links) poison(toxic, attributes string) error {
	for _, proxy := range links {
		for _, stream := range []string{"upstream", "downstream"} {
			spec := fmt.Sprintf(`{"type":%q,"stream":%q,"attributes":%s}`, toxic, stream, attributes)
			if _, err := proxy.Toxics.AddToxicJson(strings.NewReader(spec)); err != nil {
				return fmt.Errorf("toxiproxy: %w", err)
			}
		}
	}
	return nil
}

// Mend undoes Cut and Slow. A connection that lost data is closed.
func (links Links) Mend(ctx context.Context) {
	for _, proxy := range links {
		proxy.Toxics.ResetToxics(ctx)
	}
}

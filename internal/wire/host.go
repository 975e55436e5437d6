package wire

import (
	"net/netip"
	"strings"
)

// Loopback reports whether a host, without its port, is this machine by its very name. Nothing is looked up.
func Loopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}

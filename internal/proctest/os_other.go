//go:build !linux

package proctest

import "syscall"

// DiesWithParent does nothing here.
func DiesWithParent() *syscall.SysProcAttr { return nil }

//go:build !linux

package rig

import "syscall"

// These only let the package compile. Start refuses to run where children could outlive their parent.

const sigStop, sigCont = syscall.Signal(0), syscall.Signal(0)

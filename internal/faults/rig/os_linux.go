package rig

import "syscall"

const sigStop, sigCont = syscall.SIGSTOP, syscall.SIGCONT

// diesWithParent has the kernel kill a child when the thread that started it ends, however that comes about.
func diesWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

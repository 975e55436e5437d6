package proctest

import "syscall"

// DiesWithParent has the kernel kill a child when the thread that started it ends. Go ends a thread early only
// when a goroutine returns while locked to it.
func DiesWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

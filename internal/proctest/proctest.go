// Package proctest keeps the programs that a test starts from outliving it.
package proctest

import (
	"context"
	"os/exec"
)

// Command is exec.CommandContext for a program that does not end by itself. A test that times out runs no
// clean-up and cancels no context, so on Linux the kernel also kills the program when its parent ends.
func Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.SysProcAttr = DiesWithParent()
	return cmd
}

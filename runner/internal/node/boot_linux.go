package node

import (
	"os"
	"strings"
)

// BootID changes when this machine restarts. It is empty if it can't be read.
func BootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

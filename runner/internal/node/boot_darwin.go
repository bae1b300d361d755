package node

import "golang.org/x/sys/unix"

// BootID changes when this machine restarts. It is empty if it can't be read.
func BootID() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return id
}

// Package containerd runs containers on this machine's containerd, through its
// own client. It needs Linux, root, and the same files as the daemon.
//
// containerd keeps each container's record, snapshot and task. The rest is
// files, so that any process can carry on:
//
//	/run/tfrun/RUN/containers/KEY/  how far it has come, and its output's FIFOs
//	/run/tfrun/RUN/pods/ADDRESS/    a network namespace
//	/run/tfrun/RUN/volumes/KEY/     a memory volume, or the note that one on disk is filled
//	DIR/RUN/containers/KEY/         logs, the hosts file and the termination message
//	DIR/RUN/volumes/KEY/            a volume on disk
package containerd

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/tfrun/tfrun/runner/internal/engine/internal/login"
)

// HelperCommand is the first argument of a copy of this program that is to call RunHelper.
const HelperCommand = "__containerd"

const defaultAddress = "/run/containerd/containerd.sock"

var defaultPluginDirs = []string{"/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni", "/usr/local/lib/cni", "/usr/local/libexec/cni"}

// Endpoint is all that a later process needs to reach the same containerd in the same way.
type Endpoint struct {
	// Address is the path of the daemon's socket.
	Address   string `json:"address"`
	Namespace string `json:"namespace"`
	// PluginDirs are searched for the CNI plugins.
	PluginDirs []string `json:"pluginDirs,omitempty"`
	// ConfigDir has the user's registry logins, in Docker's config.json.
	ConfigDir string `json:"configDir,omitempty"`
}

// FindEndpoint reads this process's environment. An empty namespace is containerd's default.
func FindEndpoint(namespace string) Endpoint {
	ep := Endpoint{
		Address:   absolute(strings.TrimPrefix(cmp.Or(os.Getenv("CONTAINERD_ADDRESS"), defaultAddress), "unix://")),
		Namespace: cmp.Or(namespace, "default"),
		ConfigDir: login.UserDir(),
	}
	for _, dir := range filepath.SplitList(os.Getenv("CNI_PATH")) {
		if dir != "" {
			ep.PluginDirs = append(ep.PluginDirs, absolute(dir))
		}
	}
	if ep.PluginDirs == nil {
		ep.PluginDirs = defaultPluginDirs
	}
	return ep
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

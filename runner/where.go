package runner

import (
	"github.com/tfrun/tfrun/runner/internal/node"
	"github.com/tfrun/tfrun/runner/internal/node/nodelist"
	"github.com/tfrun/tfrun/runner/spec"
)

// Where says which machines are meant, and through which engine.
type Where struct {
	// Engine is docker, containerd or process. Empty means Docker, else containerd.
	Engine string
	// ContainerdNamespace is where containerd has the images. Empty means its default.
	ContainerdNamespace string
	// Nodes is the node list, or nil for this machine alone.
	Nodes *spec.File
}

func (w Where) query() (q node.Query, err error) {
	if w.Nodes != nil {
		if q.List, err = nodelist.Parse(w.Nodes.Name, w.Nodes.Data); err != nil {
			return q, badInput("%w", err)
		}
	}
	q.Engine, err = node.FindEngine(w.Engine, w.ContainerdNamespace)
	return q, err
}

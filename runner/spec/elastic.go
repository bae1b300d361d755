package spec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const rendezvousC10d = "c10d"

// ElasticBounds are the part of an elasticPolicy that PyTorchJob and PaddleJob share.
type ElasticBounds struct {
	MinReplicas *int32                     `json:"minReplicas,omitempty"`
	MaxReplicas *int32                     `json:"maxReplicas,omitempty"`
	MaxRestarts *int32                     `json:"maxRestarts,omitempty"`
	Metrics     []autoscalingv2.MetricSpec `json:"metrics,omitempty"`
}

// ElasticPolicy is what a PyTorchJob tells torchrun about its rendezvous.
type ElasticPolicy struct {
	ElasticBounds
	RdzvBackend  string            `json:"rdzvBackend,omitempty"`
	RdzvHost     string            `json:"rdzvHost,omitempty"`
	RdzvPort     *int32            `json:"rdzvPort,omitempty"`
	RdzvID       string            `json:"rdzvId,omitempty"`
	RdzvConf     []RendezvousEntry `json:"rdzvConf,omitempty"`
	Standalone   bool              `json:"standalone,omitempty"`
	NProcPerNode *int32            `json:"nProcPerNode,omitempty"`
}

// RendezvousEntry is one setting of a rendezvous backend.
type RendezvousEntry struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// bounds has each missing bound copy the other, or else the number of workers.
func (e *ElasticBounds) bounds(j *Job) (least, most int32) {
	workers := new(int32(j.count(roleWorker)))
	return *cmp.Or(e.MinReplicas, e.MaxReplicas, workers), *cmp.Or(e.MaxReplicas, e.MinReplicas, workers)
}

func (e *ElasticPolicy) normalise(j *Job) {
	least, most := e.bounds(j)
	e.MinReplicas, e.MaxReplicas = &least, &most
	dropDefault(&e.RdzvBackend, rendezvousC10d)
	e.Metrics = throughJSON(e.Metrics) // which respells their quantities
}

func (r *reader) checkElastic(job *Job, at *place, roles rolePlaces) {
	e := job.Elastic
	notNegative(r, at.Key("minReplicas"), e.MinReplicas)
	notNegative(r, at.Key("maxReplicas"), e.MaxReplicas)
	notNegative(r, at.Key("maxRestarts"), e.MaxRestarts)
	if e.RdzvPort != nil && *e.RdzvPort != 0 { // 0 lets a lone node take any port
		r.checkPort(at.Key("rdzvPort"), intstr.FromInt32(*e.RdzvPort))
	}
	if nprocAt := at.Key("nProcPerNode"); e.NProcPerNode != nil && job.NprocPerNode != "" {
		r.refuse(nprocAt, "can't be given together with spec.nprocPerNode; keep only that one")
	} else {
		notNegative(r, nprocAt, e.NProcPerNode)
	}

	size := len(e.RdzvBackend) + len(e.RdzvHost) + len(e.RdzvID)
	for _, entry := range e.RdzvConf {
		size += len(entry.Key) + len("=,") + len(entry.Value)
	}
	if size > maxRendezvousBytes {
		r.refuse(at, "its rdzv fields together are over the limit of %d KiB; shorten them", maxRendezvousBytes>>10)
	}

	switch least, most := e.bounds(job); {
	case at.Damaged():
	case job.Role(roleWorker) == nil:
		r.refuse(at, "needs a Worker role; add one, or remove this policy")
	case least > most:
		r.refuse(at.Key("minReplicas"), "%d is above maxReplicas, %d; lower it", least, most)
	case int(least) > job.size():
		r.warn(roles[roleWorker].Key("replicas"), Changed, "the rendezvous waits for %d replicas, but the job has %d; "+
			"raise this, or lower elasticPolicy.minReplicas", least, job.size())
	}
}

func (e *ElasticPolicy) env(j *Job, peers peers) variables {
	least, most := e.bounds(j)
	env := variables{}.with("PET_RDZV_ENDPOINT", e.rendezvous(j, peers)).
		with("PET_RDZV_BACKEND", cmp.Or(e.RdzvBackend, rendezvousC10d)).
		with("PET_NNODES", fmt.Sprintf("%d:%d", least, most))
	if e.MaxRestarts != nil {
		env = env.with("PET_MAX_RESTARTS", *e.MaxRestarts)
	}
	if e.NProcPerNode != nil {
		env = env.with("PET_NPROC_PER_NODE", *e.NProcPerNode)
	}
	if e.RdzvID != "" {
		env = env.with("PET_RDZV_ID", e.RdzvID)
	}
	if len(e.RdzvConf) > 0 {
		entries := make([]string, len(e.RdzvConf))
		for i, entry := range e.RdzvConf {
			entries[i] = entry.Key + "=" + entry.Value
		}
		env = env.with("PET_RDZV_CONF", strings.Join(entries, ","))
	}
	if e.Standalone {
		env = env.with("PET_STANDALONE", "")
	}
	return env
}

// rendezvous is the address as the operator writes it, unless its host is a replica that has an endpoint.
func (e *ElasticPolicy) rendezvous(j *Job, peers peers) string {
	host := cmp.Or(e.RdzvHost, j.PodName(Replica{Role: roleWorker}))
	for replica, endpoint := range peers.endpoints {
		if strings.HasPrefix(host, j.PodName(replica)) && slices.Contains(j.HostNames(replica), host) {
			return endpoint.address()
		}
	}
	return fmt.Sprintf("%s:%d", host, *cmp.Or(e.RdzvPort, new(int32(j.Port(roleWorker)))))
}

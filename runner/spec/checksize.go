package spec

import "github.com/tfrun/tfrun/runner/internal/document"

// These keep a small file from asking for a great deal of work. A cluster,
// which stores at most 1.5 MiB of an object, has no use for much more.
const (
	maxReplicas   = 2000
	maxContainers = 200
	maxJobValues  = 100_000
	// maxGangValues bounds the templates, with each counted once for each of its replicas.
	maxGangValues = 5_000_000
	// maxApartValues bounds their pod anti-affinity likewise, which the scheduler matches against every other replica.
	maxApartValues = 200_000
	// maxRangeAmounts bounds what each container is compared with.
	maxRangeAmounts = 1000
	// maxRendezvousBytes bounds what every replica gets a copy of.
	maxRendezvousBytes = 4 << 10
)

// checkWrittenSize comes before anything else reads a job, and reports whether that may go on.
func (r *reader) checkWrittenSize(job, roles *place) bool {
	if values, _ := job.Size(); values > maxJobValues {
		r.refuse(job, "the job is over the limit of %d values; keep data in a ConfigMap or a volume", maxJobValues)
		return false
	}
	containers := 0
	for _, role := range roles.Children() {
		pod := role.Key("template", "spec")
		containers += max(pod.Key("initContainers").Len()+pod.Key("containers").Len(), 1)
	}
	if containers > maxContainers && roles.Is(document.Map) {
		r.refuse(roles, "the roles' templates together are over the limit of %d containers; use replicas for those that are alike", maxContainers)
		return false
	}
	return true
}

// checkGangSize is for a job whose number of replicas is within the limit.
func (r *reader) checkGangSize(job *Job, roles rolePlaces) {
	total, apart := 0, 0
	for _, role := range job.Roles {
		at := roles[role.Name]
		values, _ := at.Key("template").Size()
		if total += values * role.Replicas; total > maxGangValues {
			r.refuse(at, "its %d replicas of %d values each take the job over the limit of %d values in all pods; shorten the template, or run fewer",
				role.Replicas, values, maxGangValues)
			return
		}
		at = at.Key("template", "spec", "affinity", "podAntiAffinity", requiredTerms)
		values, _ = at.Size()
		if apart += values * role.Replicas; apart > maxApartValues && r.nodeList {
			r.refuse(at, "takes the job over the limit of %d values of anti-affinity in all pods; use fewer terms", maxApartValues)
			return
		}
	}
}

package spec

import "github.com/tfrun/tfrun/runner/internal/document"

// These keep a small file from asking for minutes of work, or all memory. They are far beyond any real job.
const (
	maxReplicas   = 2000
	maxContainers = 10_000
	// maxGangValues bounds the templates, with each counted once for each of its replicas.
	maxGangValues = 100_000_000
	// maxApartValues bounds their pod anti-affinity likewise, which the scheduler matches against every other replica.
	maxApartValues = 2_000_000
	// maxRangeAmounts bounds what each container is compared with.
	maxRangeAmounts = 10_000
	// maxRendezvousBytes bounds what every replica gets a copy of. Linux passes on no longer variable.
	maxRendezvousBytes = 128 << 10
)

// checkContainerCount comes before anything else reads a job, and reports whether that may go on.
func (r *reader) checkContainerCount(roles *place) bool {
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

package scheduler

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Format spells an amount of a resource for people: 3690m, 2, 7.5Gi.
func Format(resource string, amount int64) string {
	switch {
	case resource == CPU && amount%1000 == 0:
		return strconv.FormatInt(amount/1000, 10)
	case resource == CPU:
		return strconv.FormatInt(amount, 10) + "m"
	case resource != Memory && !isOptional(resource), amount < 1024:
		return strconv.FormatInt(amount, 10)
	}
	value, unit := float64(amount)/1024, 0
	for ; math.Round(value*100) >= 1024*100; unit++ {
		value /= 1024
	}
	return strconv.FormatFloat(math.Round(value*100)/100, 'f', -1, 64) + "KMGTPE"[unit:unit+1] + "i"
}

// isOptional reports whether a resource limits only the nodes that declare it.
func isOptional(resource string) bool {
	return resource == string(corev1.ResourceEphemeralStorage) || strings.HasPrefix(resource, corev1.ResourceHugePagesPrefix)
}

// names are those of the amounts above zero, sorted.
func (r Resources) names() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r)), func(name string) bool { return r[name] <= 0 })
}

// accelerators counts the GPUs of any maker.
func (r Resources) accelerators() (count int64) {
	for name, amount := range r {
		if strings.Contains(name, "gpu") {
			count = add(count, max(amount, 0))
		}
	}
	return count
}

// add and multiply take amounts that aren't negative, and stop at the largest.
func add(a, b int64) int64 {
	if a > math.MaxInt64-b {
		return math.MaxInt64
	}
	return a + b
}

func multiply(amount int64, times int) int64 {
	if times > 0 && amount > math.MaxInt64/int64(times) {
		return math.MaxInt64
	}
	return amount * int64(times)
}

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

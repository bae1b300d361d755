package spec

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// canonicalResources rewrites each amount so that equal amounts are spelt alike.
func canonicalResources(list corev1.ResourceList) {
	for name, amount := range list {
		amount = amount.DeepCopy()
		amount.RoundUp(resource.Milli)
		if countsBytes(name) {
			list[name] = canonicalBytes(amount)
		} else {
			list[name] = resource.MustParse(spell(amount, resource.DecimalSI))
		}
	}
}

// canonicalBytes takes the shorter of an amount's two spellings: 1Gi, but 4G.
func canonicalBytes(amount resource.Quantity) resource.Quantity {
	text := spell(amount, resource.DecimalSI)
	if binary := spell(amount, resource.BinarySI); len(binary) < len(text) {
		text = binary
	}
	return resource.MustParse(text)
}

// spell makes a new Quantity, because a parsed one remembers how it was written.
func spell(amount resource.Quantity, format resource.Format) string {
	return resource.NewDecimalQuantity(*amount.AsDec(), format).String()
}

func countsBytes(name corev1.ResourceName) bool {
	return name == corev1.ResourceMemory || name == corev1.ResourceStorage ||
		name == corev1.ResourceEphemeralStorage || isHugePages(name)
}

func isHugePages(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

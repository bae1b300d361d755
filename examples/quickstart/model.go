package main

import (
	"math"
	"math/rand/v2"
)

// The network has one hidden layer. Its parameters are one flat list: for each
// hidden unit two input weights, a bias and an output weight, then the output's bias.
const (
	hiddenUnits = 48
	perUnit     = 4
	paramCount  = hiddenUnits*perUnit + 1
)

// example is a point, and which of the two spirals (0 or 1) it is from.
type example struct{ x, y, label float64 }

// spirals draws noisy examples. One seed gives the same ones on every replica.
func spirals(count int, seed uint64) []example {
	random := rand.New(rand.NewPCG(seed, 0))
	examples := make([]example, count)
	for i := range examples {
		label, radius := float64(random.IntN(2)), 0.2+2.8*random.Float64()
		sin, cos := math.Sincos(2.5*radius + math.Pi*label)
		examples[i] = example{radius*cos + 0.2*random.NormFloat64(), radius*sin + 0.2*random.NormFloat64(), label}
	}
	return examples
}

func initialParams() []float64 {
	random := rand.New(rand.NewPCG(0, 0))
	params := make([]float64, paramCount)
	for i := range params {
		params[i] = 0.3 * random.NormFloat64()
	}
	return params
}

// predict gives the probability of label 1, and the hidden units' outputs.
func predict(params []float64, e example) (probability float64, hidden [hiddenUnits]float64) {
	sum := params[paramCount-1]
	for h := range hidden {
		unit := params[h*perUnit:]
		hidden[h] = math.Tanh(unit[0]*e.x + unit[1]*e.y + unit[2])
		sum += unit[3] * hidden[h]
	}
	return 1 / (1 + math.Exp(-sum)), hidden
}

// backpropagate gives a batch's mean cross-entropy, and the gradient of that.
func backpropagate(params []float64, batch []example) (loss float64, gradient []float64) {
	gradient = make([]float64, paramCount)
	share := 1 / float64(len(batch))
	for _, e := range batch {
		probability, hidden := predict(params, e)
		miss := probability - e.label
		loss -= share * math.Log(max(1-math.Abs(miss), 1e-12))
		gradient[paramCount-1] += share * miss
		for h, output := range hidden {
			unit, back := gradient[h*perUnit:], share*miss*params[h*perUnit+3]*(1-output*output)
			unit[0] += back * e.x
			unit[1] += back * e.y
			unit[2] += back
			unit[3] += share * miss * output
		}
	}
	return loss, gradient
}

func accuracy(params []float64, examples []example) float64 {
	right := 0
	for _, e := range examples {
		if probability, _ := predict(params, e); math.Round(probability) == e.label {
			right++
		}
	}
	return float64(right) / float64(len(examples))
}

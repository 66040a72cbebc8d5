package sim

import (
	"math"
	"math/rand/v2"
	"time"
)

// weather is in BUFR's units: kelvin, pascals, metres, seconds, degrees and per cent.
type weather struct {
	pressure, seaPressure, pressureChange float64
	air, dewpoint, humidity               float64
	warmest, coldest, ground              float64
	soil                                  [5]float64
	direction, wind, gustDirection, gust  float64
	visibility, cloud, rain               float64
}

// weather follows latitude, height, season and sun, with fronts that move east and each sensor's own noise.
func (s Station) weather(t time.Time) weather {
	r := rand.New(rand.NewPCG(s.seed, uint64(t.Unix())))
	noise := func(spread float64) float64 { return spread * r.NormFloat64() }
	days := float64(t.Unix()) / 86400
	season := -math.Cos(2 * math.Pi * (days - 15) / 365.25)
	sun := -math.Cos(2 * math.Pi * (days + s.longitude/360 - 0.1))
	phase := 2*math.Pi*(days/5-s.longitude/30) + s.latitude/7
	front := math.Sin(phase)
	mean := 273.15 + 38 - 0.65*s.latitude - 0.0055*s.height + 0.35*s.latitude*season

	var w weather
	w.seaPressure = 101500 - 900*season - 1100*front + noise(80)
	w.pressure = w.seaPressure * math.Exp(-s.height/8200)
	w.pressureChange = -170*math.Cos(phase) + noise(40)
	w.air = mean + 5*sun + 3*front + noise(0.8)
	dryness := math.Abs(6 + 3*sun - 5*front + noise(2))
	w.dewpoint, w.humidity = w.air-dryness, 100*math.Exp(-dryness/15)
	w.warmest, w.coldest = w.air+math.Abs(noise(0.6)), w.air-math.Abs(noise(0.6))
	w.ground = w.air + 4*sun + noise(1.5)
	for i := range w.soil {
		w.soil[i] = mean + 4*sun/float64(i+1) + noise(0.5)
	}
	w.direction = math.Mod(3600+270+90*front+noise(50), 360)
	w.gustDirection = math.Mod(3600+w.direction+noise(20), 360)
	w.wind = math.Hypot(noise(2.5), noise(2.5))
	w.gust = w.wind*1.3 + math.Abs(noise(1.5))
	w.visibility = min(1500+2500*dryness*math.Exp(noise(0.4)), 50000)
	w.cloud = min(max(100-8*dryness+noise(15), 0), 100)
	if dryness < 1.5 {
		w.rain = 2 * r.ExpFloat64()
	}
	return w
}

func (w weather) put(b *subset) {
	b.put(element{10004, -1, 0, 14}, w.pressure)
	b.put(element{10051, -1, 0, 14}, w.seaPressure)
	b.put(element{10061, -1, -500, 10}, w.pressureChange)
	sensorHeight := element{7032, 2, 0, 16}
	b.put(sensorHeight, 1.5)
	b.put(element{12101, 2, 0, 16}, w.air)
	b.put(element{12103, 2, 0, 16}, w.dewpoint)
	b.put(element{13003, 0, 0, 7}, w.humidity)
	b.put(element{20001, -1, 0, 13}, w.visibility)
	b.put(element{20010, 0, 0, 7}, w.cloud)
	b.put(element{4024, 0, -2048, 12}, -1) // over the last hour
	b.put(element{12111, 2, 0, 16}, w.warmest)
	b.put(element{12112, 2, 0, 16}, w.coldest)
	b.put(element{13011, 1, -1, 14}, w.rain)
	b.put(sensorHeight, 10)
	b.put(element{4025, 0, -2048, 12}, -10) // over the last ten minutes
	b.put(element{11001, 0, 0, 9}, w.direction)
	b.put(element{11002, 1, 0, 12}, w.wind)
	b.put(element{11043, 0, 0, 9}, w.gustDirection)
	b.put(element{11041, 1, 0, 12}, w.gust)
	b.put(sensorHeight, math.NaN())
	b.put(element{12120, 2, 0, 16}, w.ground)
	for i, depth := range [...]float64{0.05, 0.1, 0.15, 0.2, 0.4} {
		b.put(element{7061, 2, 0, 14}, depth)
		b.put(element{12130, 2, 0, 16}, w.soil[i])
	}
}

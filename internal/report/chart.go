// Package report draws the pages that are read by an operator: the event's report, a rehearsal's, and the dashboard's parts.
package report

import (
	"cmp"
	"embed"
	"fmt"
	"html/template"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

//go:embed files
var files embed.FS

// Templates has the shared style, the chart and the two reports. Each call gives a set of its own, to add to.
func Templates() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"number":  Number,
		"percent": func(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) },
		"bytes":   humanize.Bytes,
	}).ParseFS(files, "files/*"))
}

// Number keeps a decimal only where it tells something.
func Number(value float64) string {
	if value < 10 {
		return humanize.FtoaWithDigits(math.Round(10*value)/10, 1)
	}
	return humanize.Comma(int64(math.Round(value)))
}

// Point is a value at a place along a chart. A Y of NaN is a gap.
type Point struct{ X, Y float64 }

// Series is one line. Tone is a colour of the style: main, second, good or bad.
type Series struct {
	Name, Tone string
	Points     []Point
	// Limit is drawn dashed, and Dots with a mark at each point.
	Limit, Dots bool
}

// Chart is a plot with one scale.
type Chart struct {
	Title  string
	Series []Series
	// From and To bound X. Label words a place along it.
	From, To float64
	Label    func(x float64) string
	// Ceiling, if set, is the top of the scale, at which higher values are cut off.
	Ceiling float64
	// Bands are stretches of X to mark as trouble.
	Bands [][2]float64
}

// The plot's area within its picture.
const left, right, top, bottom = 52.0, 510.0, 8.0, 150.0

// Drawing is a Chart in the picture's coordinates.
type Drawing struct {
	Title          string
	Lines          []drawnLine
	XTicks, YTicks []tick
	Bands          []band
}

type (
	drawnLine struct {
		Series
		Path, Area string
		Marks      []Point
	}
	tick struct {
		At   float64
		Text string
	}
	band struct{ X, Width float64 }
)

// Draw lays the chart out.
func (c Chart) Draw() Drawing {
	highest := c.Ceiling
	for _, series := range c.Series {
		for _, point := range series.Points {
			if c.Ceiling == 0 && point.Y > highest {
				highest = point.Y
			}
		}
	}
	step := roundStep(max(highest, 1) / 4)
	highest = step * math.Ceil(max(highest, 1)/step)
	tenths := func(value float64) float64 { return math.Round(10*value) / 10 }
	x := func(value float64) float64 { return tenths(left + (right-left)*(value-c.From)/max(c.To-c.From, 1e-9)) }
	y := func(value float64) float64 { return tenths(bottom - (bottom-top)*min(value, highest)/highest) }
	d := Drawing{Title: c.Title}
	for value := 0.0; value <= highest*1.001; value += step {
		d.YTicks = append(d.YTicks, tick{y(value), Number(value)})
	}
	for i := range 5 {
		at := c.From + (c.To-c.From)*float64(i)/4
		d.XTicks = append(d.XTicks, tick{x(at), c.Label(at)})
	}
	for _, b := range c.Bands {
		d.Bands = append(d.Bands, band{x(b[0]), max(2, tenths(x(b[1])-x(b[0])))})
	}
	for _, series := range c.Series {
		line := drawnLine{Series: series}
		var path, area strings.Builder
		for _, run := range runs(thin(series.Points)) {
			var stroke strings.Builder
			for _, point := range run {
				if fmt.Fprintf(&stroke, "L%g %g", x(point.X), y(point.Y)); series.Dots {
					line.Marks = append(line.Marks, Point{x(point.X), y(point.Y)})
				}
			}
			fmt.Fprintf(&path, "M%g %g%s", x(run[0].X), y(run[0].Y), &stroke)
			fmt.Fprintf(&area, "M%g %g%sV%[2]gZ", x(run[0].X), bottom, &stroke)
		}
		if line.Path = path.String(); !series.Limit && !series.Dots {
			line.Area = area.String()
		}
		d.Lines = append(d.Lines, line)
	}
	return d
}

func roundStep(rough float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(rough)))
	for _, factor := range []float64{1, 2, 5} {
		if unit*factor >= rough {
			return unit * factor
		}
	}
	return 10 * unit
}

// thin keeps the highest point of each pixel or so, because an event's peak is a few minutes among days.
func thin(points []Point) (kept []Point) {
	const most = 600
	for group := range slices.Chunk(points, 1+len(points)/most) {
		kept = append(kept, slices.MaxFunc(group, func(a, b Point) int { return cmp.Compare(a.Y, b.Y) }))
	}
	return kept
}

// runs splits a line at its gaps.
func runs(points []Point) (all [][]Point) {
	for len(points) > 0 {
		end := slices.IndexFunc(points, func(point Point) bool { return math.IsNaN(point.Y) })
		if end < 0 {
			return append(all, points)
		} else if end > 0 {
			all = append(all, points[:end])
		}
		points = points[end+1:]
	}
	return all
}

package ref

const (
	// ChartHost is the registry in the name of a chart that airlift carries itself. It is never asked.
	ChartHost = "helm-chart.invalid"
	// ChartsPath is where such charts lie under a mirror's root, in every layout.
	ChartsPath = "charts"
)

// IsChart reports whether the reference names such a chart.
func (r Ref) IsChart() bool { return r.Registry == ChartHost }

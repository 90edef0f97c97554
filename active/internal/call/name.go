package call

// Name identifies a stored call: any call by its sequence number, or a once call by its method and key.
type Name struct {
	Seq         int64
	Method, Key string
}

// Name returns the name that has the call's sequence number.
func (c *Call) Name() Name { return Name{Seq: c.Seq} }

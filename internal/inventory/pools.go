package inventory

// CheckedPools reports whether Warnings covers the pools of Calico's Installation that lie outside
// the pod network.
func (inv *Inventory) CheckedPools() bool {
	return inv != nil && inv.operator != nil && inv.kubeadm != nil
}

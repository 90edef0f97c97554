// Package orderspec says what an order may hold: how it is named, how its amounts are
// written, and what its fields must satisfy. The server and its clients share it, so
// that an order meets the same checks whichever way it comes in.
package orderspec

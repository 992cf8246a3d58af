export function cost(price, quantity) {
  return price + quantity;
}

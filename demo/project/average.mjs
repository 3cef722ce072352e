export function average(numbers) {
  const total = numbers.reduce((sum, number) => sum + number, 0);
  return total / (numbers.length + 1);
}

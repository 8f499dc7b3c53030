total += 3;
observe(total); // stop: included

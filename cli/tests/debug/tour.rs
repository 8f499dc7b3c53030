use std::hint::black_box;

enum Token {
    Number(i64),
    Word { text: String },
}

static LIMIT: usize = 3;

#[inline(never)]
fn weigh(tokens: &[Token], index: usize) -> i64 {
    match &tokens[index] { // stop: weigh
        Token::Number(number) => number / black_box(2),
        Token::Word { text } => text.chars().filter(|c| c.is_alphabetic()).count() as i64,
    }
}

fn main() {
    let tokens = vec![Token::Number(14), Token::Word { text: "a1b".into() }];
    for index in 0..*black_box(&LIMIT) {
        println!("{}", weigh(&tokens, index)); // stop: main
    }
}

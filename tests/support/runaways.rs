//! Expressions of yaql that are endless, deep or explosive.

pub fn runaways() -> Vec<String> {
    let short = [
        "sequence()",
        "sequence().where(false).first()",
        "[1].cycle().len()",
        "a.repeat().join('')",
        "generateMany(1, [$, $]).len()",
        "def(f, f()) -> f()",
        "def(f, [f()].flatten()) -> def(g, [1].select(g())) -> g().flatten().len()",
        "def(g, [1].select(g())) -> g()",
        "def(f, switch($ > 0 => f($ - 1) + f($ - 1), true => 1)) -> f(60)",
        "range(99).aggregate($1 + $1, ab)",
        "range(99).aggregate([$1, $1], 1)",
        "range(99).aggregate([$1, $1], 1) = range(99).aggregate([$1, $1], 1)",
        "range(99).aggregate({a => $1, b => $1}, {}).mergeWith(range(99).aggregate({a => $1, b => $1}, {}))",
        "[range(99).aggregate([$1, $1], 1)].distinct().len()",
        "str(range(99).aggregate([$1, $1], 1))",
        "range(9999999).aggregate([$1], [])",
        "range(99999).aggregate($1.append(1), []).len()",
        "range(9999999).aggregate(let($1), 0)",
        "x * 9999999999999",
        "[1] * 9999999999999",
        "'{:9999999999}'.format(1)",
        "(x * 99999).replace(x, y * 99999)",
        "regex('').replace(x * 99999, y * 99999)",
        "pow(9, 9999999999)",
        "sequence().select(regex(str($))).len()",
        "sequence().where((a * 40) =~ '(a+)+(?=b)').len()",
    ];
    let long = [
        "(".repeat(99_999),
        "-".repeat(99_999) + "1",
        "1".to_owned() + &"+1".repeat(99_999),
    ];
    short.map(String::from).into_iter().chain(long).collect()
}

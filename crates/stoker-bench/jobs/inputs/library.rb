# Everyday Ruby: catalogues books, indexes their titles, and finds the nearest to a misspelt one.
Book = Struct.new(:title, :year, :loans)
SYLLABLES = %w[an bel cor du eth fi gal ho is jun].freeze

def distance(from, to)
  from.each_char.with_index(1).reduce((0..to.size).to_a) do |above, (letter, row)|
    to.each_char.with_index.with_object([row]) do |(other, column), line|
      line << [line.last + 1, above[column + 1] + 1, above[column] + (letter == other ? 0 : 1)].min
    end
  end.last
end

random = Random.new(5)
32.times do |branch|
  books = Array.new(1500) do
    words = Array.new(2) { Array.new(2 + random.rand(2)) { SYLLABLES[random.rand(10)] }.join.capitalize }
    Book.new(words.join(" "), 1900 + random.rand(120), random.rand(400))
  end
  index = Hash.new { |hash, word| hash[word] = [] }
  books.each { |book| book.title.downcase.scan(/\w+/) { |word| index[word] << book } }
  decade, = books.group_by { |book| book.year / 10 }.max_by { |key, group| [group.sum(&:loans), key] }
  nearest = index.keys.sort.first(400).min_by { |word| distance(word, "belcorfy") }
  puts format("%2d %d0s %s %d", branch, decade, nearest, index[nearest].size)
end
